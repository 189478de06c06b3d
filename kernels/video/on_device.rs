//! Measures a clip on the device, while other threads read the next frame into pinned memory.

use std::ops::Range;
use std::sync::mpsc;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use ulpgate::internal::formats::video::{Clip, ClipPair, Geometry};

use super::Measured;
use super::extractor::{Measure, Needs};
use super::frame::{DevicePlane, DeviceWindow, Frame};
use crate::device::{Address, Buffer, Device, Pinned};

pub const KERNELS: &[&str] = &["frame_widen"];

/// One is being read while the other is uploaded.
const STAGES: usize = 2;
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
    let slots = (0..=needs.history).map(slot).collect::<Result<Vec<_>>>()?;
    // Eight-bit frames cross the bus as they are stored, and are widened on the device.
    let narrow = (geometry.bit_depth == 8).then(|| device.buffer(layout.samples())).transpose()?;
    let frames = slots.iter().map(|_| Frame::default()).collect();
    let mut window = DeviceWindow { number: 0, frames };
    let readers = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;

    std::thread::scope(|scope| {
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

        let mut measured = vec![Vec::with_capacity(clips.frames); measures.len()];
        for number in 0..clips.frames {
            let staged = filled.recv().context("the frame reader stopped")??;
            let slot = &slots[number % slots.len()];
            device.upload(narrow.as_ref().unwrap_or(slot), 0, &staged)?;
            // The reader overwrites it from here on. After the last frame nobody takes it.
            give_back.send(staged).ok();
            if let Some(narrow) = &narrow {
                let (narrow, wide) = (narrow.address(), slot.address());
                device
                    .enqueue(c"widen", &Widen { narrow, wide, count: layout.samples() as u64 })?;
            }
            *window.advance(number) = layout.frame_in(slot);
            for (measure, frames) in measures.iter().zip(&mut measured) {
                frames.push(measure.on_device(&window, device)?);
            }
        }
        Ok(measured)
    })
}
