//! What an extractor provides, and the one form in which the runners hold all of them.

use anyhow::{Result, ensure};
use ulpgate_formats::video::{ClipPair, Geometry};

use super::frame::{DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

/// A metric with three twins. Each twin reduces a frame to the same `Totals`; what follows from
/// them is computed once, on the host, for all three.
///
/// A twin's result may depend on its window alone: threads measure frames out of order.
pub trait Extractor: Sized + Sync + 'static {
    const NAME: &str;
    const OPTIONS: &[OptionSpec];
    /// The metrics that a model may name, in their short form.
    const MODEL_INPUTS: &[&str] = &[];
    /// The SYCL kernels that `ulpgate kernels` must find registered.
    const KERNELS: &[&str];

    type Totals: Send;
    /// What the `cpu` twin keeps between frames, one for each thread.
    type Scratch: Default;

    /// Refuses what it cannot measure, so that every backend does so in the same words.
    fn configure(options: &Options, geometry: &Geometry) -> Result<Self>;
    fn needs(&self) -> Needs {
        Needs::LUMA
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals;
    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> Self::Totals;
    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals>;
    /// The `cpu` twin straight from the files, for a metric so cheap that, when it runs alone,
    /// building the frame would take most of the time.
    fn streamed(
        &self,
        _clips: &ClipPair,
        _frame: usize,
        _level: Level,
        _scratch: &mut Self::Scratch,
    ) -> Option<Result<Self::Totals>> {
        None
    }

    /// The few numbers that are kept of a frame.
    fn finish(&self, totals: Self::Totals) -> Vec<f64>;
    /// The clip's metrics from every frame's numbers; most extractors call [`Scores::of_columns`].
    fn scores(&self, frames: &[Vec<f64>]) -> Scores;
}

/// What must be read for an extractor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub luma: bool,
    pub chroma: bool,
    pub distorted: bool,
    /// How far back [`super::frame::Window::earlier`] may look.
    pub history: usize,
}

impl Needs {
    pub const LUMA: Self = Self { luma: true, chroma: false, distorted: true, history: 0 };
    pub const ALL_PLANES: Self = Self { chroma: true, ..Self::LUMA };

    pub fn of(measures: &[&dyn Measure]) -> Self {
        measures.iter().map(|measure| measure.needs()).fold(Self::default(), |all, one| Self {
            luma: all.luma || one.luma,
            chroma: all.chroma || one.chroma,
            distorted: all.distorted || one.distorted,
            history: all.history.max(one.history),
        })
    }

    pub fn planes(&self, geometry: &Geometry) -> std::ops::Range<usize> {
        usize::from(!self.luma)..if self.chroma { geometry.plane_count() } else { 1 }
    }
}

/// Metrics by their names before any option suffix.
#[derive(Default)]
pub struct Scores {
    pub per_frame: Vec<(String, Vec<f64>)>,
    pub aggregates: Vec<(String, f64)>,
}

impl Scores {
    /// The first of each frame's numbers under the first name, and so on.
    pub fn of_columns(
        names: impl IntoIterator<Item = impl Into<String>>,
        frames: &[Vec<f64>],
    ) -> Self {
        let column = |index: usize| frames.iter().map(|frame| frame[index]).collect();
        let per_frame = names.into_iter().enumerate().map(|(n, name)| (name.into(), column(n)));
        Self { per_frame: per_frame.collect(), aggregates: Vec::new() }
    }
}

pub fn require_size(geometry: &Geometry, width: usize, height: usize) -> Result<()> {
    ensure!(
        geometry.width >= width && geometry.height >= height,
        "a frame of {}x{} is too small; the least is {width}x{height}",
        geometry.width,
        geometry.height
    );
    Ok(())
}

/// One thread's way to measure frames on the host.
pub type HostTwin<'a> = Box<dyn FnMut(&HostWindow) -> Vec<f64> + 'a>;

/// Likewise from a frame's number, if the extractor can read that frame by itself.
pub type StreamedTwin<'a> = Box<dyn FnMut(usize) -> Option<Result<Vec<f64>>> + 'a>;

/// What is left for the host of a frame that the device has measured.
pub type Finish<'a> = Box<dyn FnOnce() -> Vec<f64> + Send + 'a>;

/// A configured [`Extractor`] of any type.
pub trait Measure: Sync {
    fn needs(&self) -> Needs;
    /// The `cpu` twin at a level, or with none the scalar one.
    fn on_host(&self, level: Option<Level>) -> HostTwin<'_>;
    fn streamed<'a>(&'a self, clips: &'a ClipPair, level: Level) -> StreamedTwin<'a>;
    fn on_device(&self, window: &DeviceWindow, device: &Device) -> Result<Finish<'_>>;
    fn scores(&self, frames: &[Vec<f64>]) -> Scores;
}

impl<E: Extractor> Measure for E {
    fn needs(&self) -> Needs {
        Extractor::needs(self)
    }

    fn on_host(&self, level: Option<Level>) -> HostTwin<'_> {
        let mut scratch = E::Scratch::default();
        Box::new(move |window| {
            self.finish(match level {
                None => self.scalar(window),
                Some(level) => self.simd(window, level, &mut scratch),
            })
        })
    }

    fn streamed<'a>(&'a self, clips: &'a ClipPair, level: Level) -> StreamedTwin<'a> {
        let mut scratch = E::Scratch::default();
        Box::new(move |frame| {
            let totals = Extractor::streamed(self, clips, frame, level, &mut scratch)?;
            Some(totals.map(|totals| self.finish(totals)))
        })
    }

    fn on_device(&self, window: &DeviceWindow, device: &Device) -> Result<Finish<'_>> {
        let totals = self.sycl(window, device)?;
        Ok(Box::new(|| self.finish(totals)))
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Extractor::scores(self, frames)
    }
}

/// An extractor's line in the registry.
#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub options: &'static [OptionSpec],
    pub model_inputs: &'static [&'static str],
    pub kernels: &'static [&'static str],
    pub configure: fn(&Options, &Geometry) -> Result<Box<dyn Measure>>,
}

impl Entry {
    pub const fn of<E: Extractor>() -> Self {
        Self {
            name: E::NAME,
            options: E::OPTIONS,
            model_inputs: E::MODEL_INPUTS,
            kernels: E::KERNELS,
            configure: |options, geometry| Ok(Box::new(E::configure(options, geometry)?)),
        }
    }
}
