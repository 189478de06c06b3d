//! Keeps what the reference's jobs wrote, under a digest of all that they depend on.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use tempfile::{NamedTempFile, TempPath};
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::case::Input;
use crate::engine::{Job, paths_in, with_shards};
use crate::files::console::detail;
use crate::files::{Snapshot, cache_dir, digest, on_disk, trim};
use crate::process::{Captured, Exit, Finished, secrets};

const BUDGET: u64 = 512 << 20;
/// Trimming reads the whole folder, so a run does it at its first result and then only this often.
const TRIM_AFTER: u64 = BUDGET / 8;
/// Larger results are quicker to compute again than to keep.
const LARGEST_ENTRY: u64 = 32 << 20;
/// Checking that nothing has changed takes at most this share of a run's time.
const CHECKING_SHARE: u32 = 20;
/// A shell changes these from one command to the next.
const VOLATILE_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub struct Cache {
    folder: PathBuf,
    /// Each is taken once, before the first job that could read it.
    snapshots: Mutex<HashMap<Subject, Result<Arc<Snapshot>, String>>>,
    unchecked: Mutex<Unchecked>,
}

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// All that every job of this backend could read.
    Backend(String),
    Path(PathBuf),
}

/// Results that are written, and get their names once their files are seen to be unchanged. One
/// look serves all the jobs that ended before it, so many small jobs share a large folder's cost.
struct Unchecked {
    results: Vec<(TempPath, Key)>,
    next_check: Instant,
    /// The bytes stored since the folder was last trimmed.
    untrimmed: u64,
}

#[derive(Clone)]
struct Key {
    digest: String,
    snapshots: Vec<Arc<Snapshot>>,
}

/// The place of one job's results.
pub struct Entry<'a> {
    cache: &'a Cache,
    key: Key,
    /// Whether the engine was given a value of `env`, which its output may then hold.
    has_secrets: bool,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let unchecked =
            Unchecked { results: Vec::new(), next_check: Instant::now(), untrimmed: TRIM_AFTER };
        let folder = cache_dir()?.join("results-v1");
        Ok(Self { folder, snapshots: Mutex::default(), unchecked: unchecked.into() })
    }

    /// `None` unless all that the job depends on is known.
    pub fn entry(&self, job: &Job<'_>) -> Result<Option<Entry<'_>>> {
        let backend = job.backend;
        let passed_over = |why: &str| {
            detail!("cache: {} is never kept: {why}", backend.name);
            Ok(None)
        };
        if !backend.is_cacheable {
            return passed_over("it runs on a device, or has no `depends_on`");
        }
        if let Input::Gguf { path, .. } = &job.case.input
            && path.metadata()?.len() > LARGEST_ENTRY
        {
            return passed_over("its input is too large");
        }
        let launch = Job { folder: Path::new("OUTPUT"), ..*job }.launch()?;
        // An argument may be a script or a settings file that nobody thought to declare.
        let mut paths = paths_in(&launch);
        let models = job.features.iter().filter_map(|feature| feature.model.as_ref()?.file());
        paths.extend(job.case.input.files().into_iter().chain(models).map(Into::into));
        let subjects = paths.into_iter().map(Subject::Path);
        let snapshots = subjects.chain([Subject::Backend(backend.name.clone())]).map(|subject| {
            let mut known = self.snapshots.lock().expect("nothing panics here");
            let snapshot = known.entry(subject).or_insert_with_key(|subject| {
                let paths = match subject {
                    Subject::Backend(_) => backend.dependencies(),
                    Subject::Path(path) => with_shards([path.clone()]),
                };
                Snapshot::take(paths).map(Arc::new).map_err(|cause| format!("{cause:#}"))
            });
            snapshot.clone()
        });
        let snapshots: Vec<_> = match snapshots.collect() {
            Ok(snapshots) => snapshots,
            Err(why) => return passed_over(&secrets::hide(&why)),
        };
        let mut parts = vec![launch.digest(), processor()];
        parts.extend(snapshots.iter().map(|snapshot| snapshot.digest.clone()));
        parts.extend((!backend.engine.traits().is_bundled).then(environment));
        let key = Key { digest: digest::of_parts(parts), snapshots };
        Ok(Some(Entry { cache: self, key, has_secrets: launch.has_secrets() }))
    }

    fn unchecked(&self) -> MutexGuard<'_, Unchecked> {
        self.unchecked.lock().expect("nothing panics here")
    }

    /// Names the results whose files are as they were before their jobs, and drops the others.
    fn check(&self, unchecked: &mut Unchecked) -> Result<()> {
        let (started, mut seen) = (Instant::now(), HashMap::new());
        let mut results = std::mem::take(&mut unchecked.results);
        results.retain(|(_, key)| {
            let mut snapshots = key.snapshots.iter();
            let is_current =
                snapshots.all(|it| *seen.entry(Arc::as_ptr(it)).or_insert_with(|| it.is_current()));
            if !is_current {
                detail!("cache: a result is not kept, as a file that it depends on has changed");
            }
            is_current
        });
        unchecked.next_check = started + CHECKING_SHARE * started.elapsed();
        for (file, key) in results {
            unchecked.untrimmed += on_disk(file.metadata()?.len());
            file.persist(self.place_of(&key))?;
        }
        if unchecked.untrimmed > TRIM_AFTER {
            unchecked.untrimmed = 0;
            trim(&self.folder, BUDGET);
        }
        Ok(())
    }

    /// The name does not give the key away.
    fn place_of(&self, key: &Key) -> PathBuf {
        self.folder.join(digest::of_parts([&key.digest]))
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // A result that is lost is only computed again.
        self.check(&mut self.unchecked()).ok();
    }
}

impl Entry<'_> {
    /// Writes the job's files into `folder`. An entry that is absent or damaged is an error.
    pub fn restore(&self, folder: &Path) -> Result<Finished> {
        let path = self.cache.place_of(&self.key);
        let mut stored = fs::read(&path)?;
        let seal_length = digest::OUT_LEN.min(stored.len());
        let (seal, content) = stored.split_at_mut(seal_length);
        self.veil(seal, content);
        ensure!(self.seal(content).as_bytes() == seal, "it is damaged");
        let mut parts = serde_json::Deserializer::from_slice(content).into_iter::<[String; 2]>();
        let [stdout, stderr] = parts.next().transpose()?.unwrap_or_default().map(Captured::whole);
        ZipArchive::new(Cursor::new(&content[parts.byte_offset()..]))?.extract(folder)?;
        File::options().write(true).open(&path)?.set_modified(SystemTime::now())?;
        let mut finished =
            Finished { exit: Exit::Status(0), stdout, stderr, elapsed: Default::default() };
        if self.has_secrets {
            finished.hide_secrets();
        }
        Ok(finished)
    }

    /// Keeps a job that succeeded, unless its files are too large, or it may have read one that
    /// has changed since before it ran.
    pub fn store(&self, folder: &Path, finished: &Finished) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let mut size = 0;
        for file in WalkDir::new(folder) {
            let file = file?;
            if file.file_type().is_file() {
                size += file.metadata()?.len();
                if size > LARGEST_ENTRY {
                    return Ok(());
                }
                archive.start_file_from_path(file.path().strip_prefix(folder)?, options)?;
                std::io::copy(&mut File::open(file.path())?, &mut archive)?;
            }
        }
        let streams = [&finished.stdout, &finished.stderr].map(Captured::verbatim);
        let mut content = [serde_json::to_vec(&streams)?, archive.finish()?.into_inner()].concat();
        let seal = self.seal(&content);
        self.veil(seal.as_bytes(), &mut content);
        fs::create_dir_all(&self.cache.folder)?;
        let mut file = NamedTempFile::new_in(&self.cache.folder)?;
        file.write_all(seal.as_bytes()).and_then(|()| file.write_all(&content))?;
        let mut unchecked = self.cache.unchecked();
        unchecked.results.push((file.into_temp_path(), self.key.clone()));
        if Instant::now() >= unchecked.next_check {
            self.cache.check(&mut unchecked)
        } else {
            Ok(())
        }
    }

    /// Covers the key too, so that an entry under another's name is damaged.
    fn seal(&self, content: &[u8]) -> digest::Hash {
        digest::Hasher::new().update(self.key.digest.as_bytes()).update(content).finalize()
    }

    /// Makes an entry unreadable without its key, and so without the values of `env` that an
    /// engine may have put into it. Doing so again undoes it.
    fn veil(&self, seal: &[u8], content: &mut [u8]) {
        if self.has_secrets {
            let mut hasher = digest::Hasher::new_derive_key("ulpgate result cache");
            let mut mask = vec![0; content.len()];
            hasher.update(self.key.digest.as_bytes()).update(seal).finalize_xof().fill(&mut mask);
            content.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        }
    }
}

/// A digest of the variables that an engine inherits.
fn environment() -> String {
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.retain(|(name, _)| !VOLATILE_VARIABLES.iter().any(|known| name == known));
    variables.sort();
    digest::of_parts(
        variables.into_iter().flat_map(<[_; 2]>::from).map(OsString::into_encoded_bytes),
    )
}

/// An engine may choose its code by the processor, and a cache may be carried to another.
fn processor() -> String {
    #[cfg(target_arch = "x86_64")]
    let features = {
        use std::arch::is_x86_feature_detected as has;
        [
            has!("sse4.2"),
            has!("avx2"),
            has!("fma"),
            has!("avx512f"),
            has!("avx512vnni"),
            has!("avx512bf16"),
        ]
    };
    #[cfg(not(target_arch = "x86_64"))]
    let features = [false];
    std::env::consts::ARCH.chars().chain(features.map(|has| if has { '1' } else { '0' })).collect()
}
