//! From a manifest's entries to backends that are built, found and probed.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};

use super::backend::{Absence, Backend};
use super::choices::Choices;
use super::setup::{Setup, Shared};
use super::sides::{self, Built};
use crate::case::entries::matches;
use crate::config::manifest::{BackendEntry, DeviceProof};
use crate::config::{Manifest, word_for};
use crate::process::Launch;
use crate::report::Skip;

const DEFAULT_TIMEOUT: f64 = 600.0;

/// Only an optional backend that is not the reference, and that nobody named, may be missing.
pub fn prepare(
    entries: &IndexMap<String, BackendEntry>,
    manifest: &Manifest,
    choices: &Choices,
) -> Result<Vec<Backend>> {
    let (mut shared, mut heeded) = (Shared::default(), HashSet::new());
    let (mut backends, mut built) = (Vec::new(), Vec::<Built>::new());
    for (place, (name, entry)) in entries.iter().enumerate() {
        let started = std::time::SystemTime::now();
        let mut prepared = || {
            of_setup(Setup {
                name,
                entry,
                entries,
                manifest,
                choices,
                shared: &mut shared,
                heeded: &mut heeded,
                launch: surroundings(entry, manifest, choices)?,
                build: String::new(),
                is_offloaded: entry.lock.is_some(),
                skipped: on_another_platform(entry),
            })
        };
        let backend = prepared().with_context(|| format!("backend `{name}`"))?;
        if let Some(Absence { why, .. }) = &backend.skipped {
            let may_skip = choices.backends.is_empty() && !backends.is_empty();
            ensure!(may_skip, "backend `{name}` is not available: {why}");
        }
        for earlier in built.iter().filter(|_| entry.build.is_some()) {
            earlier.check_spared_by(&format!("backend `{name}`"))?;
        }
        if entries.values().skip(place + 1).any(|later| later.build.is_some()) {
            built.push(Built::of(&backend, started));
        }
        backends.push(backend);
    }
    if !choices.are_reused {
        choices.check_heeded(&heeded, manifest)?;
        sides::check_they_differ(&backends, manifest)?;
    }
    Ok(backends)
}

fn of_setup(mut setup: Setup<'_>) -> Result<Backend> {
    let (entry, folder) = (setup.entry, &setup.manifest.folder);
    let device = match &entry.device {
        Some(DeviceProof::Pattern(text)) => {
            Some(RegexBuilder::new(text).multi_line(true).crlf(true).build()?)
        }
        _ => None,
    };
    let kind = entry.kind.as_ref().context("it names no engine")?;
    let library_path = setup.launch.library_path.clone();
    let engine = kind.prepare(&mut setup)?;
    // A device's driver is never known. The bundled engine's host code is all in its program.
    let is_known = entry.depends_on.is_some() || entry.our_kernels().is_some();
    let is_cacheable = is_known && !engine.traits().is_on_device;
    let mut depends_on = Vec::<PathBuf>::new();
    match &setup.skipped {
        Some(Absence { skip: Skip::OptionalBackend, why }) => {
            ensure!(entry.optional, "it is not available: {why}");
        }
        Some(_) => {}
        None => {
            for pattern in entry.depends_on.iter().flatten() {
                let found = matches(folder, pattern).context("`depends_on`");
                depends_on.extend(if is_cacheable { found? } else { found.unwrap_or_default() });
            }
        }
    }
    let Setup { name, launch, build, is_offloaded, skipped, .. } = setup;
    let claims_a_device = entry.lock.is_some() || names_a_device(name);
    Ok(Backend {
        name: name.into(),
        engine,
        launch,
        threads: entry.threads,
        lock: entry.lock.clone(),
        is_offloaded,
        is_unproven: claims_a_device && entry.device.is_none() && !kind.proves_its_device(),
        is_proof_waived: matches!(entry.device, Some(DeviceProof::Waived(_))),
        device,
        is_cacheable,
        depends_on,
        library_path,
        definition: entry.digest(),
        build,
        skipped,
    })
}

/// Whether a word of the name is a kind of device, or a way to program one.
fn names_a_device(name: &str) -> bool {
    const DEVICES: &str = "gpu igpu dgpu cuda sycl hip rocm vulkan metal opencl npu tpu xpu \
                           webgpu wgpu mps directml tensorrt fpga";
    static WORDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        ["[A-Za-z]+", "[A-Z]?[a-z]+|[A-Z]+"].map(|word| Regex::new(word).expect("it is valid"))
    });
    WORDS.iter().any(|word| {
        let words: Vec<_> = word.find_iter(name).map(|it| it.as_str().to_lowercase()).collect();
        let is_denied = |at: usize| at > 0 && ["no", "non", "without"].contains(&&*words[at - 1]);
        (0..words.len()).any(|at| DEVICES.split(' ').any(|it| it == words[at]) && !is_denied(at))
    })
}

fn on_another_platform(entry: &BackendEntry) -> Option<Absence> {
    let here = std::env::consts::OS;
    let is_here = |platform| word_for(platform) == here;
    (!entry.platforms.as_ref()?.iter().any(is_here)).then(|| Absence {
        skip: Skip::OtherPlatform,
        why: format!("its `platforms` leave out {here}"),
    })
}

fn surroundings(entry: &BackendEntry, manifest: &Manifest, choices: &Choices) -> Result<Launch> {
    let seconds = choices.timeout.or(entry.timeout).unwrap_or(DEFAULT_TIMEOUT);
    let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
    let folder = &manifest.folder;
    let cwd = entry.cwd.as_ref().map_or_else(|| folder.into(), |cwd| folder.join(cwd));
    // Whoever sets another backend's variable for its printed command must not change this one's.
    let names = manifest.backends.values().flat_map(|other| other.env.keys());
    let unset = names.filter(|&it| !entry.env.contains_key(it) && std::env::var_os(it).is_none());
    Ok(Launch {
        env: entry.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        env_unset: indexmap::IndexSet::<_>::from_iter(unset).into_iter().map(Into::into).collect(),
        library_path: entry.library_path.iter().map(|path| folder.join(path)).collect(),
        // A user's `vmaf` named on the command line has no manifest, and stays where it is.
        cwd: Some(cwd).filter(|cwd| !cwd.as_os_str().is_empty()),
        timeout: Some(timeout.context("a time limit must be a number of seconds above 0")?),
        ..Launch::new("")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_device_is_a_whole_word_of_a_name() {
        for name in ["gpu", "cuda0", "my-gpu", "fast_HIP", "OpenCL", "myGpu", "Vulkan1", "f16sycl"]
        {
            assert!(super::names_a_device(name), "{name}");
        }
        for name in ["chip", "input", "output", "cpu", "no-gpu", "NoCuda", "metallic"] {
            assert!(!super::names_a_device(name), "{name}");
        }
    }
}
