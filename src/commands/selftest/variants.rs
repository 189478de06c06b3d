//! Builds the bundled SYCL kernels with real faults, from a patched copy of their sources.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use walkdir::WalkDir;

use crate::build::{self, Engines, Request, prebuilt};
use crate::config::Manifest;
use crate::config::manifest::FILE_NAME;
use crate::engine::Choices;
use crate::files::console::show;
use crate::files::write_bytes;
use crate::gate::work::{Pairing, Selection, Suite, Work};
use crate::gate::{Closed, Gate};

/// A race may be lost in one run and won in the next.
pub const RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Variant {
    NoDeviceLink,
    UnfencedUpload,
    BorderOffByOne,
    WrongStride,
    FastMath,
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Variant {
    /// A file below `kernels/`, text that it holds once, and the fault to put in its place.
    fn patch(self) -> Option<[&'static str; 3]> {
        Some(match self {
            Self::UnfencedUpload => [
                "device/runtime.cpp",
                "void await_uploads() { copy_.wait_and_throw(); }",
                "void await_uploads() {}",
            ],
            Self::BorderOffByOne => {
                ["video/frame.hpp", "2 * size - 2 - inside", "2 * size - 1 - inside"]
            }
            // The stride is taken for bytes, and so halved for 16-bit samples.
            Self::WrongStride => [
                "video/frame.hpp",
                "samples[y * width + x]",
                "samples[y * (sizeof(T) == 2 ? width / 2 : width) + x]",
            ],
            Self::NoDeviceLink | Self::FastMath => return None,
        })
    }

    fn features(self) -> &'static [&'static str] {
        if self == Self::FastMath { &["float_motion"] } else { &["psnr", "motion"] }
    }

    fn recipe(self) -> String {
        let (width, height, depth, frames, content) = match self {
            Self::UnfencedUpload => (3840, 2160, 8, 8, "noise"),
            Self::BorderOffByOne => (96, 64, 8, 3, "border"),
            Self::WrongStride => (96, 64, 10, 3, "scene"),
            Self::NoDeviceLink | Self::FastMath => (96, 64, 8, 8, "scene"),
        };
        format!(
            "version = 1\nwidth = {width}\nheight = {height}\npixfmt = \"420\"\n\
             bitdepth = {depth}\nframes = {frames}\ncontent = \"{content}\"\nseed = 1\n"
        )
    }

    /// Writes a suite that shows the fault, and returns its manifest.
    fn write_suite(self, folder: &Path) -> Result<PathBuf> {
        write_bytes(&folder.join("input.clip.toml"), self.recipe())?;
        let manifest = format!(
            "version = 1\n\n[backend.cpu]\nbundled = \"cpu\"\n\n\
             [backend.sycl]\nbundled = \"sycl\"\noptional = true\n\n\
             [[case]]\nname = \"{self}\"\nfixture = \"input.clip.toml\"\nfeatures = {:?}\n",
            self.features()
        );
        let path = folder.join(FILE_NAME);
        write_bytes(&path, manifest)?;
        Ok(path)
    }
}

pub enum Gated {
    Skipped(String),
    /// The same cut-down build without the fault, and with it.
    Ran(Box<[Closed; 2]>),
}

pub struct Builder {
    choices: Choices,
    /// Without SYCL: only the source of the sources.
    engines: Engines,
}

impl Builder {
    pub fn new(choices: Choices) -> Result<Self> {
        let engines = build::engines(&Request { sycl: false, ..choices.build.clone() })?;
        Ok(Self { choices, engines })
    }

    /// Gates the variant and its sound twin against `cpu`, by the limits of the user's gate.
    pub fn gate(&self, variant: Variant, like: &Gate<'_>, must_run: bool) -> Result<Gated> {
        let skip = |why: &str| {
            ensure!(!must_run, "the variant {variant} cannot run: {why}");
            Ok(Gated::Skipped(why.into()))
        };
        if self.choices.build.prebuilt.is_some() {
            return skip("--engines takes kernels that are built already");
        }
        let folder = tempfile::tempdir()?;
        let mut manifest = Manifest::load(&variant.write_suite(folder.path())?)?;
        let mut own = like.suite.manifest.backends.values();
        if let Some(own) = own.find(|entry| entry.our_kernels() == Some("sycl")) {
            let sycl = &mut manifest.backends["sycl"];
            (sycl.lock, sycl.env) = (own.lock.clone(), own.env.clone());
        }
        let mut reports = Vec::new();
        for build in self.requests(variant, folder.path())? {
            let choices =
                Choices { backends: Vec::new(), build, are_reused: true, ..self.choices.clone() };
            let suite = Suite::prepare(manifest.clone(), like.suite.tolerances.clone(), &choices)
                .with_context(|| format!("the variant {variant}"))?;
            if let Some(absence) = &suite.backends[1].skipped {
                return skip(&absence.why);
            }
            // The user's rules are for their own suite, so nothing is asked of them here.
            let mut work = Work::of_units(Vec::new(), Pairing::WithReference);
            for case in suite.cases(false)? {
                work.add(case, &suite.backends, &Selection::default())?;
            }
            let gate = Gate { suite: &suite, repeat: RUNS, ..like.clone() };
            reports.push(gate.run(&work)?);
        }
        Ok(Gated::Ran(reports.try_into().expect("one for each request")))
    }

    /// Writes the variant's suite with the folders `sound` and `faulty`, each fit for `--engines`.
    pub fn write(&self, variant: Variant, parent: &Path) -> Result<()> {
        let (folder, sources) = (parent.join(variant.to_string()), tempfile::tempdir()?);
        let requests = self.requests(variant, sources.path())?;
        for (name, request) in ["sound", "faulty"].into_iter().zip(requests) {
            let engines = build::engines(&request)?;
            engines.sycl.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
            prebuilt::write(&folder.join(name), &engines, &request)?;
        }
        variant.write_suite(&folder)?;
        show!("wrote {}", folder.display());
        Ok(())
    }

    /// The sound build and the faulty one, with their sources in `folder`.
    fn requests(&self, variant: Variant, folder: &Path) -> Result<[Request; 2]> {
        let [sound, faulty] = ["sound", "faulty"].map(|name| folder.join(name));
        for sources in [&sound, &faulty] {
            build::export_sources(&self.engines, &self.choices.build, sources)?;
            keep_only(sources, variant.features())?;
        }
        if let Some([file, sound, fault]) = variant.patch() {
            let text = fs::read_to_string(faulty.join(file)).unwrap_or_default();
            ensure!(
                text.matches(sound).count() == 1,
                "the variant {variant} no longer applies: kernels/{file} must hold `{sound}` once"
            );
            write_bytes(&faulty.join(file), text.replace(sound, fault))?;
        }
        let sound = build::Variant { sources: Some(sound), ..build::Variant::default() };
        let faulty = build::Variant {
            sources: Some(faulty),
            skip_device_link: variant == Variant::NoDeviceLink,
            fast_math: variant == Variant::FastMath,
            ..build::Variant::default()
        };
        Ok([sound, faulty].map(|variant| Request { variant, ..self.choices.build.clone() }))
    }
}

/// Removes the C++ files that these extractors do not need, as each takes seconds to compile.
fn keep_only(sources: &Path, features: &[&str]) -> Result<()> {
    let own = features.iter().map(|feature| format!("video/{feature}/sycl.cpp"));
    let shared = ["device/runtime.cpp", "video/on_device.cpp"].map(String::from);
    let needed: Vec<_> = own.chain(shared).map(|unit| sources.join(unit)).collect();
    for entry in WalkDir::new(sources) {
        let path = entry?.into_path();
        if path.extension() == Some("cpp".as_ref()) && !needed.contains(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
