//! Builds the probe against a user's llama.cpp, once for each set of headers.

mod layout;

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::gguf::graph::Devices;

use self::layout::{Layout, OLDEST};
use super::store::Store;
use super::{ANSWER_TIMEOUT, Request, printed, succeed};
use crate::files::console::say;
use crate::files::digest;
use crate::process::Launch;

const SOURCES: [(&str, &str); 2] =
    [("probe.cpp", include_str!("probe.cpp")), ("scheduler.hpp", include_str!("scheduler.hpp"))];

/// A probe, and the engine that drives it.
#[derive(Clone, Debug)]
pub struct Probe {
    engine: PathBuf,
    program: PathBuf,
    layout: Layout,
}

impl Probe {
    pub fn build(prefix: &Path, request: &Request) -> Result<Self> {
        let layout = Layout::of(&std::path::absolute(prefix)?)?;
        let engine = super::engines(&Request { sycl: false, ..request.clone() })?.program;
        let name = format!("probe{EXE_SUFFIX}");
        let command = command(&layout, &name)?;
        let mut parts = vec![command.command_line().into_bytes()];
        parts.extend(SOURCES.map(|(_, text)| text.into()));
        for header in &layout.headers {
            parts.push(std::fs::read(header)?);
        }
        // A new version has a new name behind the link.
        for library in &layout.libraries {
            parts.push(dunce::canonicalize(library)?.into_os_string().into_encoded_bytes());
        }
        let program = Store::open()?.get_or_make(&digest::of_parts(parts), &name, |work| {
            say!("building the probe for {}", prefix.display());
            SOURCES.iter().try_for_each(|(name, text)| std::fs::write(work.join(name), text))?;
            let finished = command.clone().cwd(work).run()?;
            let said = printed(&finished);
            ensure!(
                finished.exit.success(),
                "the probe does not build against {}, so this version of llama.cpp may not be \
                 supported (the oldest is {OLDEST}). `{}` said:\n{}",
                prefix.display(),
                command.program.display(),
                said.lines().take(20).collect::<Vec<_>>().join("\n")
            );
            Ok(())
        })?;
        Ok(Self { engine, program, layout })
    }

    /// Makes `launch` the engine, able to find this llama.cpp before any other.
    pub fn attach(&self, launch: &mut Launch) {
        launch.program.clone_from(&self.engine);
        launch.library_path.insert(0, self.layout.runtime.clone());
    }

    /// The engine's arguments, short of what it is to do.
    pub fn arguments(&self) -> [OsString; 5] {
        let (program, backends) = (self.program.clone(), self.layout.backends.clone());
        ["graph".into(), "--probe".into(), program.into(), "--backends-in".into(), backends.into()]
    }

    /// `launch` has been through [`Self::attach`].
    pub fn devices(&self, launch: &Launch) -> Result<Devices> {
        let launch = launch.clone().args(self.arguments()).arg("devices").timeout(ANSWER_TIMEOUT);
        Ok(serde_json::from_str(&succeed(&launch)?.stdout.text)?)
    }
}

/// The devices of the llama.cpp at `prefix`, in this process's environment.
pub fn devices(prefix: &Path, request: &Request) -> Result<Devices> {
    let (probe, mut launch) = (Probe::build(prefix, request)?, Launch::new(""));
    probe.attach(&mut launch);
    probe.devices(&launch)
}

fn command(layout: &Layout, output: &str) -> Result<Launch> {
    let is_msvc = crate::files::has_extension(&layout.libraries[0], &["lib"]);
    let usual = if is_msvc { ["cl", "clang-cl", "icx-cl"] } else { ["c++", "g++", "clang++"] };
    // As for make and CMake, it may be a launcher or a compiler with flags.
    let named = std::env::var("CXX").ok().filter(|named| !named.trim().is_empty());
    let words = match &named {
        Some(whole) if which::which(whole).is_ok() => vec![whole.clone()],
        Some(line) => line.split_whitespace().map(Into::into).collect(),
        None => match usual.into_iter().find(|name| which::which(name).is_ok()) {
            Some(name) => vec![name.into()],
            None => {
                bail!("the probe needs a C++ compiler: install {}, or name one in CXX", usual[0])
            }
        },
    };
    let program = which::which(&words[0]).ok();
    let program =
        program.with_context(|| format!("CXX names `{}`, which was not found", words[0]))?;
    let mut launch = Launch::new(program).args(&words[1..]);
    let folders: indexmap::IndexSet<_> =
        layout.headers.iter().filter_map(|at| at.parent()).collect();
    for folder in folders {
        launch = launch.arg("-I").arg(folder);
    }
    launch = launch.arg("probe.cpp").args(&layout.libraries);
    Ok(match (is_msvc, cfg!(windows)) {
        (true, _) => launch.args(["/nologo", "/std:c++17", "/EHsc", &format!("/Fe{output}")]),
        (_, true) => {
            launch.args(["-std=c++17", "-static-libstdc++", "-static-libgcc", "-o", output])
        }
        // The libraries' own needs, such as a newer C++ library, are met when they are loaded.
        _ => launch.args(["-std=c++17", "-ldl", "-Wl,--allow-shlib-undefined", "-o", output]),
    })
}
