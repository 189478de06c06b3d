//! What a `vmaf` program can do, and the fixed phrases that are its only way to say some things.

use std::time::Duration;

use anyhow::Result;

use crate::process::Launch;

/// libvmaf prints these and gives no status or field that tells the same.
pub const FELL_BACK: &str = "using CPU";
pub const NO_SUCH_EXTRACTOR: &str = "problem loading feature extractor";
pub const DEVICE_IS: &str = "using device:";

#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub is_bundled: bool,
    /// It has `--backend`, as the fork does.
    pub selects_backend: bool,
    pub has_precision: bool,
    pub has_gpumask: bool,
}

impl Dialect {
    pub const BUNDLED: Self =
        Self { is_bundled: true, selects_backend: true, has_precision: true, has_gpumask: false };

    /// Finds the flags in a program's usage. Netflix's has no `--help`, but prints it as it fails.
    pub fn of(program: &Launch) -> Result<Self> {
        let ask = |flag| program.clone().arg(flag).timeout(Duration::from_secs(20)).run();
        let usage =
            ask("--help").map(|said| [said.stdout.verbatim(), said.stderr.verbatim()].concat())?;
        let (selects_backend, has_gpumask) =
            (usage.contains("--backend"), usage.contains("--gpumask"));
        let may_be_ours = selects_backend && !has_gpumask;
        Ok(Self {
            is_bundled: may_be_ours
                && ask("--version")?.stdout.text.split(' ').next() == Some("ulpgate-engine"),
            selects_backend,
            has_precision: usage.contains("--precision"),
            has_gpumask,
        })
    }

    pub fn is_fork(&self) -> bool {
        self.selects_backend && !self.is_bundled
    }

    pub fn modes(&self) -> &'static [&'static str] {
        match self {
            Self { is_bundled: true, .. } => &["scalar", "cpu", "sycl"],
            Self { selects_backend: true, .. } => &crate::engine::libvmaf::MODES,
            _ => &["scalar", "cpu", "cuda"],
        }
    }
}
