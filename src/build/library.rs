//! Carries out a [`Plan`], running only the steps whose products are not in the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;

use super::plan::{Plan, Step, Style};
use super::sources::{ROOT, Sources};
use super::store::Store;
use super::toolchain::{Identity, Toolchain};
use super::{Request, Sycl, printed, succeed};
use crate::files::console::{detail, say};
use crate::files::{self, digest};
use crate::process::Launch;

/// Compiling ahead of time for a list of GPUs is slow.
const STEP_TIMEOUT: Duration = Duration::from_secs(3600);

pub fn build(toolchain: &Toolchain, sources: &Sources, request: &Request) -> Result<Sycl> {
    let plan = Plan::new(Style::HOST, toolchain, sources.units(), request)?;
    let builder = Builder {
        identity: toolchain.identity()?,
        store: Store::open()?,
        made_something: AtomicBool::new(false),
    };
    let units: Vec<_> = sources.units().zip(&plan.compile).collect();
    let mut objects = units
        .into_par_iter()
        .with_max_len(1)
        .map(|(unit, step)| builder.compile(step, &sources.needed_by(unit)))
        .collect::<Result<Vec<_>>>()?;
    if let Some(step) = &plan.device_link {
        objects.push(builder.link("Linking the device code", step, &objects)?);
    }
    let library = builder.link(&format!("Linking {}", plan.link.output), &plan.link, &objects)?;
    if builder.made_something.into_inner() {
        builder.store.trim()?;
    }
    // Not the library's own key, which holds the toolchain's path and so differs between machines.
    let content = digest::of_parts(objects.iter().map(|object| object.key.as_bytes()));
    let identity = format!("{}, kernels {}", builder.identity.version, &content[..16]);
    Sycl::new(library.path, plan.runtime_folders, identity)
}

struct Builder {
    identity: Identity,
    store: Store,
    made_something: AtomicBool,
}

struct Product {
    key: String,
    path: PathBuf,
}

impl Builder {
    fn compile(&self, step: &Step, needed: &BTreeMap<&str, &[u8]>) -> Result<Product> {
        let content =
            digest::of_parts(needed.iter().flat_map(|(name, text)| [name.as_bytes(), text]));
        let files = || {
            Ok(needed
                .iter()
                .map(|(name, text)| (format!("{ROOT}/{name}"), text.to_vec()))
                .collect())
        };
        self.run(&format!("Compiling {}", step.inputs.join(" ")), step, &content, files)
    }

    fn link(&self, doing: &str, step: &Step, objects: &[Product]) -> Result<Product> {
        let content = digest::of_parts(objects.iter().map(|object| object.key.as_bytes()));
        let files = || {
            let named = step.inputs.iter().zip(objects);
            named.map(|(name, object)| Ok((name.clone(), fs::read(&object.path)?))).collect()
        };
        self.run(doing, step, &content, files)
    }

    /// Runs `step` in a folder that holds only `files`, whose digest is `content`.
    fn run(
        &self,
        doing: &str,
        step: &Step,
        content: &str,
        files: impl FnOnce() -> Result<Vec<(String, Vec<u8>)>>,
    ) -> Result<Product> {
        let arguments = step.args.iter().map(String::as_str);
        let recipe = [&self.identity.digest, content].into_iter().chain(arguments);
        let key = digest::of_parts(recipe.map(str::as_bytes));
        detail!("build cache: {} is {key}", step.output);
        let path = self.store.get_or_make(&key, &step.output, |work| {
            say!("{doing}");
            self.made_something.store(true, Ordering::Relaxed);
            for (name, content) in files()? {
                files::write_bytes(&work.join(name), content)?;
            }
            let launch = Launch::new(&step.program).args(&step.args);
            let finished = succeed(&launch.cwd(work).timeout(STEP_TIMEOUT))?;
            let warnings = printed(&finished);
            if !warnings.is_empty() {
                say!("{warnings}");
            }
            Ok(())
        })?;
        Ok(Product { key, path })
    }
}
