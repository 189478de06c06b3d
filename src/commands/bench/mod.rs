//! Times backends by the frame, leaving out what a process spends on starting.

pub mod command;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use ulpgate_formats::video::Chroma;

use crate::case::fixtures::clip::{Content, Recipe};
use crate::case::{Case, Feature, Input, Video};
use crate::engine::Backend;
use crate::gate::assess::Outcome;
use crate::gate::{Executor, Gate};

pub const VERSION: u32 = 1;
const ROUNDS: usize = 5;
/// The short run. Its two frames warm what the first frames warm, and take a motion score.
const FEW: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timings {
    pub schema_version: u32,
    /// The frame's size, format and depth.
    pub geometry: String,
    pub frames: usize,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub feature: String,
    pub backend: String,
    pub device: Option<String>,
    /// `None` where the engine chooses.
    pub threads: Option<usize>,
    pub ms_per_frame: f64,
}

/// A clip pair in `folder`, for a user who names none.
pub fn generated_case(folder: &Path, features: Vec<Feature>) -> Result<Case> {
    let (pixfmt, content) = (Chroma::Yuv420, Content::Scene);
    let recipe = Recipe {
        version: 1,
        width: 576,
        height: 324,
        pixfmt,
        bitdepth: 8,
        frames: 24,
        content,
        seed: 1,
    };
    let [reference, distorted] = ["ref.yuv", "dis.yuv"].map(|name| folder.join(name));
    recipe.write(&reference, &distorted)?;
    let video = Video::open(&reference, &distorted, recipe.geometry()?.into(), None)?;
    Ok(Case::new("scene", Input::Video(video), features))
}

/// Times each of `cases`, which share one pair of clips, on every backend that is not skipped.
pub fn measure(
    gate: &Gate<'_>,
    cases: &[(String, Case)],
    threads: Option<usize>,
) -> Result<Timings> {
    let video =
        cases.first().and_then(|(_, case)| case.input.video()).context("no clips to time")?;
    ensure!(video.frames > FEW, "timing needs more than {FEW} frames, not {}", video.frames);
    let few = Input::Video(Video { frames: FEW, is_limited: true, ..video.clone() });
    let backends: Vec<_> = gate.suite.backends.iter().filter(|b| b.skipped.is_none()).collect();
    let mut rows = Vec::new();
    for (feature, whole) in cases {
        let short = Case { input: few.clone(), ..whole.clone() };
        let mut least = vec![([f64::INFINITY; 2], None); backends.len()];
        // Interleaved, so that a busy moment costs no backend more than one of its runs.
        for _ in 0..ROUNDS {
            for (backend, (seconds, device)) in backends.iter().zip(&mut least) {
                for (case, seconds) in [whole, &short].into_iter().zip(seconds) {
                    let took;
                    (took, *device) = time(gate, backend, case, threads.or(backend.threads))?;
                    *seconds = seconds.min(took);
                }
            }
        }
        rows.extend(backends.iter().zip(least).map(|(backend, ([whole, short], device))| Row {
            feature: feature.clone(),
            backend: backend.name.clone(),
            device,
            threads: threads.or(backend.threads),
            ms_per_frame: 1e3 * (whole - short) / (video.frames - FEW) as f64,
        }));
    }
    let geometry = video.geometry.to_string();
    Ok(Timings { schema_version: VERSION, geometry, frames: video.frames, rows })
}

/// The seconds that a case takes, and the device. A run that fails has no time worth knowing.
fn time(
    gate: &Gate<'_>,
    backend: &Backend,
    case: &Case,
    threads: Option<usize>,
) -> Result<(f64, Option<String>)> {
    let run =
        Executor { backend, case, workspace: &gate.workspace, threads, repeat: 1, cache: None }
            .run()?;
    let outcomes = || run.outcomes.iter().chain(run.only_together.iter().map(|joint| &joint.1));
    if let Some(failure) = outcomes().find_map(Outcome::failure) {
        bail!("{} {}\n{}", backend.name, failure.what, failure.printed);
    }
    Ok((run.seconds, outcomes().find_map(|outcome| outcome.output()?.device.clone())))
}

impl Timings {
    /// How many times longer a row takes now than in `self`, or why the two cannot be compared.
    pub fn slowdown(&self, now: &Row) -> Result<f64, String> {
        let is_same = |row: &&Row| (&row.feature, &row.backend) == (&now.feature, &now.backend);
        let then = self.rows.iter().find(is_same).ok_or("it was not recorded")?;
        if (&then.device, then.threads) != (&now.device, now.threads) {
            return Err("it was recorded on another device or number of threads".into());
        }
        if then.ms_per_frame <= 0.0 || now.ms_per_frame <= 0.0 {
            return Err("it is too quick to time; use more frames".into());
        }
        Ok(now.ms_per_frame / then.ms_per_frame)
    }
}
