//! What a kind of engine is given to make one backend ready.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::backend::Absence;
use super::choices::{Choices, Flag};
use crate::build;
use crate::config::Manifest;
use crate::config::manifest::{BackendEntry, OneOrMany};
use crate::files::console::say;
use crate::process::Launch;
use crate::report::Skip;

/// What backends have in common, by its type and a key, so that it is built or probed once.
#[derive(Default)]
pub struct Shared(HashMap<(TypeId, String), Box<dyn Any>>);

impl Shared {
    pub fn once<T: Any + Clone>(
        &mut self,
        key: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = (TypeId::of::<T>(), key.to_owned());
        if let Some(known) = self.0.get(&key).and_then(|known| known.downcast_ref::<T>()) {
            return Ok(known.clone());
        }
        let made = make()?;
        self.0.insert(key, Box::new(made.clone()));
        Ok(made)
    }
}

pub struct Setup<'a> {
    pub name: &'a str,
    pub entry: &'a BackendEntry,
    /// All the chosen backends, the reference first.
    pub entries: &'a IndexMap<String, BackendEntry>,
    pub manifest: &'a Manifest,
    pub choices: &'a Choices,
    pub shared: &'a mut Shared,
    /// The flags that some backend is told of.
    pub heeded: &'a mut HashSet<Flag>,
    // A kind fills in the rest, which become the backend's fields of the same names.
    pub launch: Launch,
    pub build: String,
    pub is_offloaded: bool,
    pub skipped: Option<Absence>,
}

impl Setup<'_> {
    /// Notes what this machine lacks for the backend.
    pub fn lacks(&mut self, why: String) {
        self.skipped.get_or_insert(Absence { skip: Skip::OptionalBackend, why });
    }

    /// Runs the backend's `build`, and says whether the backend may still be there.
    pub fn run_build(&mut self) -> Result<bool> {
        for step in self.entry.build.iter().flat_map(OneOrMany::as_slice) {
            let Some(program) = self.find(step[0].as_ref()).filter(|_| self.skipped.is_none())
            else {
                self.lacks(format!("its build needs `{}`, which was not found", step[0]));
                break;
            };
            // A build takes as long as it takes, and runs where its paths are relative to.
            let cwd = Some(self.manifest.folder.clone());
            let step =
                Launch { program, cwd, timeout: None, ..self.launch.clone() }.args(&step[1..]);
            self.shared.once(&step.digest(), || {
                let doing = format!("building {}", self.name);
                say!("{doing}");
                build::succeed_slowly(&doing, &step).map(drop)
            })?;
        }
        Ok(self.skipped.is_none())
    }

    /// Builds and finds a program of the user's, and says whether it is there.
    pub fn install(&mut self, program: &Path) -> Result<bool> {
        let Some(found) = self.run_build()?.then(|| self.find(program)).flatten() else {
            self.lacks(format!("no program at {}", program.display()));
            return Ok(false);
        };
        (self.build, self.launch.program) = (found.display().to_string(), found);
        Ok(true)
    }

    /// Compiling kernels is most of a short SYCL run. This is not for every program: with its cache
    /// on, DPC++ 2025.3 crashes in one whose kernels use bfloat16 (intel/llvm, pull request 23200).
    pub fn keep_device_code(&mut self) -> Result<()> {
        let is_set = |name| self.entry.env.contains_key(name) || std::env::var_os(name).is_some();
        if !is_set("SYCL_CACHE_PERSISTENT") && !is_set("SYCL_CACHE_DIR") {
            self.launch.env.push(("SYCL_CACHE_PERSISTENT".into(), "1".into()));
            self.launch.env.push(("SYCL_CACHE_DIR".into(), build::device_code_folder()?.into()));
        }
        Ok(())
    }

    /// A bare name is looked up on the `PATH`, and any other path starts at the manifest.
    fn find(&self, program: &Path) -> Option<PathBuf> {
        let path = self.entry.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        which::which_in(program, path, &self.manifest.folder).ok()
    }
}
