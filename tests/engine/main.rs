//! The bundled video engine, driven as a user's `vmaf` would be.

mod bootstrap;
#[path = "../common/mod.rs"]
mod common;
mod libvmaf;
mod robustness;

use std::path::PathBuf;
use std::process::Command;

use common::{ENGINE, run};
use serde_json::Value;
use tempfile::TempDir;
use ulpgate_fixtures::clip::{Content, Recipe};
use ulpgate_formats::video::Chroma;

const EXTRACTORS: [&str; 19] = [
    "psnr",
    "motion",
    "motion_v2",
    "vif",
    "adm",
    "ssim",
    "cambi",
    "float_psnr",
    "float_moment",
    "float_motion",
    "float_vif",
    "float_adm",
    "float_ssim",
    "float_ms_ssim",
    "psnr_hvs",
    "ciede",
    "ssimulacra2",
    "speed_chroma",
    "speed_temporal",
];

/// The exit status for an input that an extractor does not measure.
const DECLINED: i32 = 3;

fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn recipe(width: usize, height: usize, bitdepth: u32, frames: usize, content: Content) -> Recipe {
    Recipe { version: 1, width, height, pixfmt: Chroma::Yuv420, bitdepth, frames, content, seed: 1 }
}

/// A generated pair in a folder of its own.
struct Clips {
    folder: TempDir,
    recipe: Recipe,
}

impl Clips {
    fn new(recipe: Recipe) -> Self {
        let folder = tempfile::tempdir().unwrap();
        recipe.write(&folder.path().join("ref.yuv"), &folder.path().join("dis.yuv")).unwrap();
        Self { folder, recipe }
    }

    fn engine(&self, backend: &str) -> Command {
        let Recipe { width, height, pixfmt, bitdepth, .. } = &self.recipe;
        let geometry =
            format!("-r ref.yuv -d dis.yuv -w {width} -h {height} -p {pixfmt} -b {bitdepth}");
        let mut command = Command::new(ENGINE);
        command.current_dir(self.folder.path()).args(geometry.split(' '));
        command.args(["--backend", backend, "--precision", "max", "--json"]);
        command
    }
}

fn log_of(command: &mut Command) -> Value {
    serde_json::from_str(&run(command).exits(0).stdout).unwrap()
}
