//! Measures a clip on the host. Each thread reads and measures its own runs of frames.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use ulpgate_formats::video::{Clip, ClipPair, widen};

use super::Measured;
use super::extractor::{HostTwin, Measure, Needs};
use super::frame::{Frame, HostWindow, Plane};
use crate::backend::{Level, vectorized};

/// Long enough that rereading a run's history costs little, short enough to share out evenly.
const LONGEST_RUN: usize = 32;
/// Each thread holds frames and scratch, so large frames get fewer threads.
const PIXELS_IN_FLIGHT: usize = 1 << 27;

struct Task {
    frames: Range<usize>,
    measures: Range<usize>,
}

pub fn measure(
    clips: &ClipPair,
    measures: &[&dyn Measure],
    level: Option<Level>,
    threads: usize,
) -> Result<Measured> {
    let threads = threads.min(PIXELS_IN_FLIGHT / clips.geometry().plane_samples(0)).max(1);
    let tasks = divide(clips.frames, measures.len(), threads);
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<(usize, usize, Vec<f64>)>> {
        let mut twins: Vec<HostTwin<'_>> = measures.iter().map(|m| m.on_host(level)).collect();
        let alone = level.filter(|_| measures.len() == 1);
        let mut streamed = alone.map(|level| measures[0].streamed(clips, level));
        let mut reader = Reader::new(clips, Needs::of(measures), level);
        let mut results = Vec::new();
        while let Some(task) = tasks.get(next.fetch_add(1, Ordering::Relaxed)) {
            for frame in task.frames.clone() {
                if let Some(numbers) = streamed.as_mut().and_then(|twin| twin(frame)) {
                    results.push((0, frame, numbers?));
                    continue;
                }
                let window = reader.window_at(frame)?;
                results.extend(task.measures.clone().map(|m| (m, frame, twins[m](window))));
            }
        }
        Ok(results)
    };
    let finished = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(tasks.len())).map(|_| scope.spawn(work)).collect();
        let own = work();
        let others = others.into_iter().map(|thread| thread.join().expect("a twin panicked"));
        others.chain([own]).collect::<Result<Vec<_>>>()
    })?;
    let mut measured = vec![vec![Vec::new(); clips.frames]; measures.len()];
    for (measure, frame, numbers) in finished.into_iter().flatten() {
        measured[measure][frame] = numbers;
    }
    Ok(measured)
}

/// Splits by frames, and by extractors too when there are few frames for the threads.
fn divide(frames: usize, measures: usize, threads: usize) -> Vec<Task> {
    let runs = frames.div_ceil(LONGEST_RUN).next_multiple_of(threads).min(frames);
    let together = if frames < 4 * threads { 1 } else { measures };
    let tasks_of = |run: usize| {
        (0..measures).step_by(together).map(move |first| Task {
            frames: run * frames / runs..(run + 1) * frames / runs,
            measures: first..first + together,
        })
    };
    (0..runs).flat_map(tasks_of).collect()
}

struct Reader<'a> {
    clips: &'a ClipPair,
    needs: Needs,
    level: Option<Level>,
    window: HostWindow,
    started: bool,
}

impl<'a> Reader<'a> {
    fn new(clips: &'a ClipPair, needs: Needs, level: Option<Level>) -> Self {
        let frames = (0..=needs.history).map(|_| Frame::default()).collect();
        Self { clips, needs, level, window: HostWindow { number: 0, frames }, started: false }
    }

    fn window_at(&mut self, frame: usize) -> Result<&HostWindow> {
        let mut first = frame.saturating_sub(self.needs.history);
        if self.started && self.window.number <= frame {
            first = first.max(self.window.number + 1);
        }
        self.started = true;
        for number in first..=frame {
            let slot = self.window.advance(number);
            read(&self.clips.reference, number, self.needs, self.level, &mut slot.reference)?;
            if self.needs.distorted {
                read(&self.clips.distorted, number, self.needs, self.level, &mut slot.distorted)?;
            }
        }
        Ok(&self.window)
    }
}

fn read(
    clip: &Clip,
    frame: usize,
    needs: Needs,
    level: Option<Level>,
    planes: &mut [Plane; 3],
) -> Result<()> {
    needs.planes(&clip.geometry()).try_for_each(|plane| {
        let (width, height) = clip.geometry().plane_size(plane);
        planes[plane].resize(width, height);
        let samples = &mut planes[plane].samples;
        match level {
            None => clip.read_plane(frame, plane, samples),
            Some(level) => clip.read_plane_by(frame, plane, samples, |bytes, out| {
                vectorized!(level, widen(bytes, out));
            }),
        }
    })
}
