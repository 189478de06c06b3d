//! Makes sure that two backends are two. One thing always agrees with itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};

use super::backend::{Backend, Code};
use crate::config::Manifest;
use crate::files::digest::Hash;
use crate::files::{current_digest, identity, is_of_the_system, is_same_file};
use crate::process::reads::{is_code, libraries_in, script_text};

/// These only say where code is found, which no longer matters once that code is known.
const SEARCH_PATHS: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

pub fn check_they_differ(backends: &[Backend], manifest: &Manifest) -> Result<()> {
    let running = backends.iter().filter(|backend| backend.skipped.is_none());
    let sides: Vec<_> = running.filter_map(Side::of).collect();
    // One engine may be the reference of two sets of cases under two names.
    let meet = |pair: [&String; 2]| {
        let has_both = |only: &Vec<String>| pair.iter().all(|name| only.contains(name));
        let mut cases = manifest.cases.iter();
        cases.len() == 0 || cases.any(|case| case.backends.as_ref().is_none_or(has_both))
    };
    for (place, second) in sides.iter().enumerate() {
        for first in sides[..place].iter().filter(|first| first.is_the_same_as(second)) {
            let [a, b] = [&first.backend.name, &second.backend.name];
            match first.code.files.first() {
                _ if !meet([a, b]) => {}
                Some(file) => bail!(
                    "backends `{a}` and `{b}` are one build, since both run {} in the same way; \
                     give each its own library, or another mode",
                    identity(file).display()
                ),
                None => bail!(
                    "backends `{a}` and `{b}` are one, since both run {} in the same way; \
                     give one another program, argument or `env`",
                    identity(&first.backend.launch.program).display()
                ),
            }
        }
    }
    Ok(())
}

/// All that reaches an engine, in one spelling.
struct Side<'a> {
    backend: &'a Backend,
    code: Code,
    cwd: PathBuf,
    arguments: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
}

impl<'a> Side<'a> {
    fn of(backend: &'a Backend) -> Option<Self> {
        let (code, launch) = (backend.engine.code(backend)?, &backend.launch);
        let cwd = identity(launch.cwd.as_deref().unwrap_or(Path::new(".")));
        let arguments = code.arguments.iter().map(|word| resolved(word, &cwd)).collect();
        let mut env: BTreeMap<_, _> = launch.env.iter().cloned().collect();
        env.retain(|name, value| {
            let is_spent = !code.files.is_empty() && SEARCH_PATHS.iter().any(|it| name == it);
            !is_spent && std::env::var_os(name).as_ref() != Some(value)
        });
        env.values_mut().for_each(|value| *value = resolved(&value.to_string_lossy(), &cwd));
        Some(Self { backend, code, cwd, arguments, env })
    }

    fn is_the_same_as(&self, other: &Self) -> bool {
        let (a, b) = (&self.code, &other.code);
        if (&self.arguments, &self.env, &a.reading) != (&other.arguments, &other.env, &b.reading) {
            return false;
        }
        if !a.files.is_empty() || !b.files.is_empty() {
            return are_the_same_files(&a.files, &b.files);
        }
        let [one, two] = [self, other].map(|side| &*side.backend.launch.program);
        let is_one_program = match minds_its_place(one) || minds_its_place(two) {
            true => own_place(one) == own_place(two),
            false => is_same_file(one, two),
        };
        is_one_program && self.cwd == other.cwd && self.libraries() == other.libraries()
    }

    /// Those that it loads, and the folders on its `library_path` that may give it others.
    fn libraries(&self) -> (BTreeSet<PathBuf>, Vec<PathBuf>) {
        let launch = &self.backend.launch;
        let loaded = launch.libraries_of(std::slice::from_ref(&launch.program));
        let stems: BTreeSet<_> = loaded.iter().map(|file| stem(file)).collect();
        // Windows finds programs there too.
        let gives_others = |folder: &&PathBuf| {
            cfg!(windows) || libraries_in(folder).iter().any(|file| !stems.contains(&stem(file)))
        };
        let folders = launch.library_path.iter().filter(gives_others).map(|it| identity(it));
        (loaded.iter().map(|file| identity(file)).collect(), folders.collect())
    }
}

pub fn are_the_same_files(a: &[PathBuf], b: &[PathBuf]) -> bool {
    let covers = |a: &[PathBuf], b: &[PathBuf]| {
        a.iter().all(|one| b.iter().any(|other| is_same_file(one, other)))
    };
    covers(a, b) && covers(b, a)
}

/// `libvmaf` for `libvmaf.so.3`.
fn stem(library: &Path) -> String {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    name.split(".so").next().unwrap_or_default().into()
}

/// A word with any path in it, alone or after `=`, in the one spelling that its file has.
fn resolved(word: &str, cwd: &Path) -> OsString {
    let (flag, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
    let path = cwd.join(value);
    // A path with a placeholder in it does not exist as it stands.
    if value.is_empty() || !(path.exists() || value.contains('{') && value.contains(['/', '\\'])) {
        return word.into();
    }
    let mut spelled = OsString::from(flag);
    spelled.push(if minds_its_place(&path) { own_place(&path) } else { identity(&path) });
    spelled
}

/// Whether a link to this program is another program: a virtual environment's Python, or a script
/// that looks at its own path.
fn minds_its_place(program: &Path) -> bool {
    let text = script_text(program);
    is_of_a_venv(program) || ["$0", "${0", "BASH_SOURCE"].iter().any(|own| text.contains(own))
}

pub fn is_of_a_venv(program: &Path) -> bool {
    let is_python =
        program.file_name().is_some_and(|it| it.to_string_lossy().starts_with("python"));
    is_python && program.ancestors().nth(2).is_some_and(|top| top.join("pyvenv.cfg").exists())
}

fn own_place(program: &Path) -> PathBuf {
    identity(program.parent().unwrap_or(program)).join(program.file_name().unwrap_or_default())
}

/// A backend's code as it was built, which no later build may change.
pub struct Built {
    backend: String,
    files: Vec<(PathBuf, Option<Hash>)>,
}

impl Built {
    /// Its build `started` then. A folder that it names may hold another backend's code too, so
    /// only what its own build wrote there counts.
    pub fn of(backend: &Backend, started: SystemTime) -> Self {
        /// The clock of files runs behind by up to one tick.
        const TICK: Duration = Duration::from_millis(10);
        let is_new = |file: &PathBuf| {
            file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at + TICK >= started)
        };
        let mut files = BTreeSet::new();
        if backend.skipped.is_none() {
            let libraries = backend.library_path.iter().flat_map(|folder| libraries_in(folder));
            files.extend(libraries.filter(is_new));
            files.extend(backend.depends_on.iter().filter(|it| is_code(it) && is_new(it)).cloned());
            files.extend(backend.code_files().into_iter().filter(|it| !is_of_the_system(it)));
        }
        let with_digest = |file: PathBuf| (file.clone(), current_digest(&file).ok());
        Self { backend: backend.name.clone(), files: files.into_iter().map(with_digest).collect() }
    }

    pub fn check_spared_by(&self, builder: &str) -> Result<()> {
        for (file, digest) in &self.files {
            ensure!(
                current_digest(file).ok() == *digest,
                "building {builder} overwrote {}, which backend `{}` runs; clean that build and \
                 give each a build folder of its own, or build a shared program only once, in the \
                 first backend",
                file.display(),
                self.backend
            );
        }
        Ok(())
    }
}
