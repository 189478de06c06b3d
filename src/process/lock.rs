//! One job at a time on a device, across processes and threads.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{INTERRUPT_CHECK, interrupted, quote};
use crate::files;
use crate::files::console::say;
use crate::files::{Naming, file_name};

/// A shorter wait is not worth a message, and the holder may not have signed yet.
const QUIET_WAIT: Duration = Duration::from_millis(200);

/// Holds a device until dropped. The system frees it if the holder dies.
#[derive(Debug)]
pub struct DeviceLock {
    _locked: File,
}

impl DeviceLock {
    /// Waits for the device called `name`, and says who holds it meanwhile.
    pub fn acquire(name: &str) -> Result<Self> {
        let folder = files::cache_dir()?.join("locks");
        let path = folder.join(file_name(name, Naming::Lock));
        let attempt = || -> Result<Self> {
            fs::create_dir_all(&folder)?;
            let file = File::create(path.with_extension("lock"))?;
            // A file of its own, because Windows lets nobody else read a locked one.
            let signature = path.with_extension("holder");
            let locked = match file.try_lock() {
                Ok(()) => file,
                Err(TryLockError::WouldBlock) => wait_for(file, name, &signature)?,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            };
            fs::write(signature, this_process() + &quote(std::env::args_os()))?;
            Ok(Self { _locked: locked })
        };
        attempt().with_context(|| format!("cannot take the lock {name:?} in {}", folder.display()))
    }

    /// Takes several in the one order that everybody uses, so that nobody deadlocks.
    pub fn acquire_all(names: impl IntoIterator<Item = String>) -> Result<Vec<Self>> {
        BTreeSet::from_iter(names).iter().map(|name| Self::acquire(name)).collect()
    }
}

fn this_process() -> String {
    format!("process {}: ", std::process::id())
}

fn wait_for(file: File, name: &str, signature: &Path) -> Result<File> {
    // The system's wait is prompt but cannot be interrupted, so another thread does it.
    let (sender, taken) = mpsc::channel();
    std::thread::spawn(move || sender.send(file.lock().map(|()| file)).ok());
    let started = Instant::now();
    let mut announced = false;
    loop {
        match taken.recv_timeout(INTERRUPT_CHECK) {
            Err(RecvTimeoutError::Timeout) if interrupted() => bail!("interrupted"),
            Err(RecvTimeoutError::Timeout) => {}
            taken => return Ok(taken??),
        }
        if !announced && started.elapsed() > QUIET_WAIT {
            let holder = fs::read_to_string(signature).unwrap_or_default();
            announced = !holder.is_empty() && !holder.starts_with(&this_process());
            if announced {
                say!("waiting for the lock {name:?}, held by {holder}");
            }
        }
    }
}
