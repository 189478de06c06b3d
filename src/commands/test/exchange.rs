//! The folder through which ulpgate gives each stand-in its order and learns what it saw.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ctest::Lookup;
use crate::files::{digest, write_bytes};
use crate::process::{Exit, Launch};

/// Half of what ulpgate reads of each output. The tool gets all of it.
const READ_AT_EACH_END: u64 = 8 << 20;

/// How to supervise one test. The tool gives its command, environment and folder.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub time_limit: Option<Duration>,
    /// A fixture's setup often starts a server, and every test that needs it is waiting.
    pub is_setup: bool,
    /// Whether a daemon that it leaves may keep its output open.
    pub may_keep_output: bool,
    /// A file without which it must not start.
    pub built: Option<PathBuf>,
    pub ctest: Option<Lookup>,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    /// Its status, or what kept it from having one.
    pub exit: Result<Exit, String>,
    pub elapsed: Duration,
}

/// All that is known of a test which the tool started.
pub struct Witnessed {
    /// There is none if the tool ended it.
    pub ended: Option<Ended>,
    pub stdout: String,
    pub stderr: String,
    pub is_whole: bool,
    pub command_line: Option<String>,
}

/// An order is filed under the ticket that the tool gives the stand-in; the rest, by test number.
pub struct Exchange {
    pub folder: PathBuf,
}

impl Exchange {
    pub fn create(folder: &Path) -> Result<Self> {
        let exchange = Self { folder: dunce::canonicalize(folder)? };
        // Digests, since the values may be secrets.
        let inherited: HashMap<_, _> = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), fingerprint(&value)))
            .collect();
        put(&exchange.folder.join("environment"), &inherited)?;
        Ok(exchange)
    }

    /// Tells the stand-in that comes with `ticket` which test it is, and what to do.
    pub fn order(&self, ticket: &str, number: usize, order: &Order) -> Result<()> {
        put(&self.file(fingerprint(ticket.as_ref()), "order"), &(number, order))
    }

    pub fn order_with(&self, ticket: &str) -> Option<(usize, Order)> {
        get(&self.file(fingerprint(ticket.as_ref()), "order"))
    }

    /// Where a test's standard output and standard error go.
    pub fn outputs(&self, number: usize) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|stream| self.file(number, stream))
    }

    /// The folder into which a test hands over its values.
    pub fn results(&self, number: usize) -> PathBuf {
        self.file(number, "results")
    }

    pub fn has_started(&self, number: usize) -> bool {
        self.outputs(number)[0].exists()
    }

    /// Notes how to run a test by hand, with what the tool changed in this process's environment.
    pub fn note_command(&self, number: usize, launch: &Launch) -> Result<()> {
        let mut inherited: HashMap<String, String> =
            get(&self.folder.join("environment")).unwrap_or_default();
        let mut launch = launch.clone().cwd(std::env::current_dir()?);
        for (name, value) in std::env::vars_os() {
            if inherited.remove(&*name.to_string_lossy()) != Some(fingerprint(&value)) {
                launch.env.push((name, value));
            }
        }
        launch.env_unset.extend(inherited.into_keys().map(Into::into));
        launch.env_unset.sort();
        put(&self.file(number, "command"), &launch.command_line())
    }

    pub fn note_end(&self, number: usize, ended: &Ended) -> Result<()> {
        put(&self.file(number, "ended"), ended)
    }

    pub fn ended(&self, number: usize) -> Option<Ended> {
        get(&self.file(number, "ended"))
    }

    pub fn witnessed(&self, number: usize) -> Option<Witnessed> {
        let [stdout, stderr] = self.outputs(number).map(|file| ends_of(&file).ok());
        let ((stdout, is_whole), (stderr, _)) = (stdout?, stderr?);
        let command_line = get(&self.file(number, "command"));
        Some(Witnessed { ended: self.ended(number), stdout, stderr, is_whole, command_line })
    }

    fn file(&self, key: impl std::fmt::Display, kind: &str) -> PathBuf {
        self.folder.join(format!("{key}.{kind}"))
    }
}

fn fingerprint(value: &std::ffi::OsStr) -> String {
    digest::of_bytes(value.as_encoded_bytes()).to_string()
}

fn put(path: &Path, value: &impl Serialize) -> Result<()> {
    write_bytes(path, serde_json::to_vec(value)?)
}

fn get<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// The start and the end of a file, and whether they are all of it.
fn ends_of(path: &Path) -> io::Result<(String, bool)> {
    let mut file = File::open(path)?;
    let left_out = file.metadata()?.len().saturating_sub(2 * READ_AT_EACH_END);
    let mut bytes = Vec::new();
    (&mut file).take(READ_AT_EACH_END).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(bytes.len() as u64 + left_out))?;
    file.take(READ_AT_EACH_END).read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into_owned(), left_out == 0))
}
