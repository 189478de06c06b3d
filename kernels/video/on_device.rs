//! Measures a clip on the device. While it works on one frame, the next is uploaded, the one after
//! that is read into pinned memory, and the host finishes those before.

use std::ops::Range;
use std::sync::mpsc;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use ulpgate_formats::video::{Clip, ClipPair, Geometry};

use super::Measured;
use super::extractor::{Finish, Measure, Needs};
use super::frame::{DevicePlane, DeviceWindow, Frame};
use crate::device::{Address, Buffer, Device, Pinned};

pub const KERNELS: &[&str] = &["frame_widen"];

/// One is being read and one uploaded, and the third lets the reader run ahead.
const STAGES: usize = 3;
/// The bytes that one thread reads at a time.
const PIECE: usize = 1 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Widen {
    narrow: Address,
    wide: Address,
    count: u64,
}

/// The needed planes of a frame as they are staged: the reference's, then the distorted side's.
struct Layout<'a> {
    geometry: Geometry,
    planes: Range<usize>,
    sides: Vec<&'a Clip>,
}

impl Layout<'_> {
    fn side_samples(&self) -> usize {
        self.planes.clone().map(|plane| self.geometry.plane_samples(plane)).sum()
    }

    fn samples(&self) -> usize {
        self.side_samples() * self.sides.len()
    }

    fn stored_bytes(&self) -> usize {
        self.samples() * self.geometry.sample_bytes()
    }

    fn read(&self, frame: usize, staged: &mut [u8]) -> Result<()> {
        let skip = self.geometry.bytes_of_planes(self.planes.start);
        let sides = staged.par_chunks_mut(self.stored_bytes() / self.sides.len());
        sides.zip(&self.sides).try_for_each(|(side, clip)| {
            let pieces = side.par_chunks_mut(PIECE).enumerate();
            pieces.try_for_each(|(n, piece)| clip.read_stored(frame, skip + n * PIECE, piece))
        })
    }

    fn frame_in(&self, slot: &Buffer) -> Frame<DevicePlane> {
        let mut frame = Frame::default();
        let mut samples = slot.address();
        for side in [&mut frame.reference, &mut frame.distorted].into_iter().take(self.sides.len())
        {
            for plane in self.planes.clone() {
                let (width, height) = self.geometry.plane_size(plane);
                side[plane] = DevicePlane { samples, width: width as u32, height: height as u32 };
                samples = samples.plus(width * height * size_of::<u16>());
            }
        }
        frame
    }
}

pub fn measure(
    clips: &ClipPair,
    measures: &[&dyn Measure],
    device: &Device,
    threads: usize,
) -> Result<Measured> {
    let needs = Needs::of(measures);
    let geometry = clips.geometry();
    let mut sides = vec![&clips.reference];
    sides.extend(needs.distorted.then_some(&clips.distorted));
    let layout = Layout { geometry, planes: needs.planes(&geometry), sides };

    let slot = |_| device.buffer(layout.samples() * size_of::<u16>());
    // Eight-bit frames cross the bus as they are stored, and are widened on the device. Others go
    // straight to a slot that is not in the window.
    let narrow = (geometry.bit_depth == 8).then(|| device.buffer(layout.samples())).transpose()?;
    let slots = (0..=needs.history + usize::from(narrow.is_none())).map(slot);
    let slots = slots.collect::<Result<Vec<_>>>()?;
    let frames = (0..=needs.history).map(|_| Frame::default()).collect();
    let mut window = DeviceWindow { number: 0, frames };
    let pool = || rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let (readers, finishers) = (pool()?, pool()?);

    let mut finished = std::thread::scope(|scope| {
        let (give_back, empty) = mpsc::channel::<Pinned>();
        let (hand_over, filled) = mpsc::channel();
        for _ in 0..STAGES.min(clips.frames) {
            give_back.send(device.pinned(layout.stored_bytes())?).ok();
        }
        let (layout, readers) = (&layout, &readers);
        scope.spawn(move || {
            for (frame, mut staged) in (0..clips.frames).zip(empty) {
                let bytes = &mut *staged;
                let read = readers.install(|| layout.read(frame, bytes));
                hand_over.send(read.map(|()| staged)).ok();
            }
        });
        let (leave, left) = mpsc::sync_channel::<(usize, Vec<Finish<'_>>)>(threads);
        let finished = scope.spawn(|| {
            let finish = |(number, all): (_, Vec<Finish<'_>>)| {
                (number, all.into_iter().map(|finish| finish()).collect::<Vec<_>>())
            };
            finishers.install(|| left.into_iter().par_bridge().map(finish).collect::<Vec<_>>())
        });

        let start_upload = |number: usize| {
            let staged = filled.recv().context("the frame reader stopped")??;
            device.start_upload(narrow.as_ref().unwrap_or(&slots[number % slots.len()]), staged)
        };
        let mut next = Some(start_upload(0)?);
        for number in 0..clips.frames {
            // The reader overwrites it from here on. After the last frames nobody takes it.
            give_back.send(next.take().context("a frame was not uploaded")?.finish()?).ok();
            let slot = &slots[number % slots.len()];
            if let Some(narrow) = &narrow {
                let (narrow, wide) = (narrow.address(), slot.address());
                device
                    .enqueue(c"widen", &Widen { narrow, wide, count: layout.samples() as u64 })?;
            }
            next = (number + 1 < clips.frames).then(|| start_upload(number + 1)).transpose()?;
            *window.advance(number) = layout.frame_in(slot);
            let rest = measures.iter().map(|measure| measure.on_device(&window, device));
            leave.send((number, rest.collect::<Result<_>>()?)).ok();
        }
        drop(leave);
        anyhow::Ok(finished.join().expect("a twin panicked"))
    })?;
    finished.sort_unstable_by_key(|&(number, _)| number);
    let mut measured = vec![Vec::with_capacity(clips.frames); measures.len()];
    for (_, frame) in finished {
        measured.iter_mut().zip(frame).for_each(|(frames, numbers)| frames.push(numbers));
    }
    Ok(measured)
}
