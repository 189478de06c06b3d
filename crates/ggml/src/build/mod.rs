//! How the probe is compiled against a user's llama.cpp. The harness runs the compiler.

mod layout;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use indexmap::IndexSet;
use ulpgate_formats::digest;
use ulpgate_formats::files::has_extension;

use self::layout::{Layout, OLDEST};
use crate::graph;

/// What the compiler leaves in its folder.
pub const PROGRAM: &str = if cfg!(windows) { "probe.exe" } else { "probe" };
/// What it must find there, by name.
pub const SOURCES: [(&str, &str); 6] = [
    ("library.hpp", include_str!("library.hpp")),
    ("model.hpp", include_str!("model.hpp")),
    ("probe.cpp", include_str!("probe.cpp")),
    ("replay.hpp", include_str!("replay.hpp")),
    ("scheduler.hpp", include_str!("scheduler.hpp")),
    ("wire.hpp", include_str!("wire.hpp")),
];
/// What the probe uses if `llama.h` declares it.
const NEWER: [&str; 3] =
    ["llama_batch_ext_init", "llama_model_n_embd_out", "llama_set_adapters_lora"];

/// The variables by which a user has a library from elsewhere loaded.
pub const NAMES_A_LIBRARY: [&str; 2] = ["LD_PRELOAD", "GGML_BACKEND_PATH"];

#[derive(Clone, Debug)]
pub struct Build {
    pub compiler: PathBuf,
    pub arguments: Vec<OsString>,
    prefix: PathBuf,
    layout: Layout,
}

impl Build {
    pub fn against(prefix: &Path) -> Result<Self> {
        let layout = Layout::of(&std::path::absolute(prefix)?)?;
        let is_msvc = has_extension(&layout.libraries[0], &["lib"]);
        let (compiler, mut arguments) = compiler(is_msvc)?;
        for folder in IndexSet::<_>::from_iter(layout.headers.iter().filter_map(|at| at.parent())) {
            arguments.extend(["-I".into(), folder.into()]);
        }
        let header = String::from_utf8_lossy(&std::fs::read(&layout.headers[0])?).into_owned();
        let declared = NEWER.iter().filter(|name| header.contains(*name));
        arguments.extend(declared.map(|name| format!("-DHAS_{}", name.to_uppercase()).into()));
        arguments.push("probe.cpp".into());
        arguments.extend(layout.libraries.iter().map(Into::into));
        let flags: &[_] = match (is_msvc, cfg!(windows)) {
            (true, _) => &["/nologo", "/std:c++17", "/EHsc", "/Feprobe.exe"],
            (_, true) => &["-std=c++17", "-static-libstdc++", "-static-libgcc", "-o", PROGRAM],
            _ if cfg!(target_os = "macos") => &["-std=c++17", "-o", PROGRAM],
            // The libraries' own needs, such as a newer C++ library, are met when they are loaded.
            _ => &["-std=c++17", "-ldl", "-Wl,--allow-shlib-undefined", "-o", PROGRAM],
        };
        arguments.extend(flags.iter().map(Into::into));
        Ok(Self { compiler, arguments, prefix: prefix.into(), layout })
    }

    /// Of all that goes into the probe.
    pub fn digest(&self) -> Result<String> {
        let mut words = vec![self.compiler.clone().into_os_string()];
        words.extend(self.arguments.iter().cloned());
        // A new version has a new name behind the link.
        for library in &self.layout.libraries {
            words.push(dunce::canonicalize(library)?.into());
        }
        let mut parts: Vec<_> = words.into_iter().map(OsString::into_encoded_bytes).collect();
        parts.extend(SOURCES.map(|(_, text)| text.into()));
        for header in &self.layout.headers {
            parts.push(std::fs::read(header)?);
        }
        Ok(digest::of_parts(parts))
    }

    /// The error for a compiler that failed and printed `said`.
    pub fn failure(&self, said: &str) -> Error {
        anyhow!(
            "the probe does not build against {}, so this version of llama.cpp may not be \
             supported (the oldest is {OLDEST}). `{}` said:\n{}",
            self.prefix.display(),
            self.compiler.display(),
            said.lines().take(20).collect::<Vec<_>>().join("\n")
        )
    }

    /// The folder that must come first on the probe's library path.
    pub fn runtime(&self) -> &Path {
        &self.layout.runtime
    }

    /// Fails if the loader passed over a library of this llama.cpp for another of the same name.
    pub fn check_loaded(&self, loaded: &[String]) -> Result<()> {
        for file in loaded {
            if let Some(own) = self.layout.passed_over_for(file.as_ref()) {
                bail!(
                    "it loads {file} in place of its own {}, so another build would be judged; \
                     a copied build keeps the first one's RPATH, so build it again where it is",
                    own.display()
                );
            }
        }
        Ok(())
    }

    /// The arguments with which `ulpgate-engine` drives `probe`, short of what it is to do.
    pub fn engine_arguments(&self, probe: &Path) -> Vec<OsString> {
        let backends =
            self.layout.backends.iter().flat_map(|at| ["--backends-in".into(), at.into()]);
        [graph::COMMAND.into(), "--probe".into(), probe.into()]
            .into_iter()
            .chain(backends)
            .collect()
    }
}

/// The C++ compiler and its first arguments.
fn compiler(is_msvc: bool) -> Result<(PathBuf, Vec<OsString>)> {
    let usual = if is_msvc { ["cl", "clang-cl", "icx-cl"] } else { ["c++", "g++", "clang++"] };
    // As for make and CMake, it may be a launcher or a compiler with flags.
    let named = std::env::var("CXX").ok().filter(|named| !named.trim().is_empty());
    let words = match &named {
        Some(whole) if which::which(whole).is_ok() => vec![&**whole],
        Some(line) => line.split_whitespace().collect(),
        None => match usual.into_iter().find(|name| which::which(name).is_ok()) {
            Some(name) => vec![name],
            None => {
                bail!("the probe needs a C++ compiler: install {}, or name one in CXX", usual[0])
            }
        },
    };
    let program = which::which(words[0]).ok();
    let program =
        program.with_context(|| format!("CXX names `{}`, which was not found", words[0]))?;
    Ok((program, words[1..].iter().map(Into::into).collect()))
}
