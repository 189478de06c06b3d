//! Keeps what the reference's jobs wrote, under a digest of all that they depend on.

use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::case::{Digests, Input};
use crate::engine::Job;
use crate::files::console::detail;
use crate::files::digest;
use crate::files::{cache_dir, on_disk, trim, write_bytes};
use crate::process::{Captured, Exit, Finished};

const BUDGET: u64 = 512 << 20;
/// Trimming reads the whole folder, so a run does it at its first result and then only this often.
const TRIM_AFTER: u64 = BUDGET / 8;
/// Larger results are quicker to compute again than to keep.
const LARGEST_ENTRY: u64 = 32 << 20;
const STREAMS: [&str; 2] = ["ulpgate.stdout", "ulpgate.stderr"];
/// A shell changes these from one command to the next.
const VOLATILE_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub struct Cache {
    folder: PathBuf,
    digests: Digests,
    /// The bytes stored since the folder was last trimmed.
    untrimmed: AtomicU64,
}

/// The place of one job's results.
pub struct Entry<'a> {
    cache: &'a Cache,
    path: PathBuf,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let folder = cache_dir()?.join("results-v1");
        Ok(Self { folder, digests: Digests::default(), untrimmed: TRIM_AFTER.into() })
    }

    /// `None` unless all that the job depends on is known.
    pub fn entry(&self, job: &Job<'_>) -> Result<Option<Entry<'_>>> {
        let passed_over = |why| {
            detail!("cache: {} is never kept: {why}", job.backend.name);
            Ok(None)
        };
        let Some(dependencies) = &job.backend.depends_on else {
            return passed_over("it runs on a device, or has no `depends_on`");
        };
        if let Input::Gguf { path, .. } = &job.case.input
            && path.metadata()?.len() > LARGEST_ENTRY
        {
            return passed_over("its input is too large");
        }
        let launch = Job { folder: Path::new("OUTPUT"), ..*job }.launch()?;
        let mut parts = vec![launch.digest(), processor()];
        // An argument may be a script or a settings file that nobody thought to declare.
        for file in dependencies.iter().chain(&launch.named_files()) {
            parts.push(format!("{file:?} {}", self.digests.of_file(file)?));
        }
        for feature in job.features {
            parts.push(self.digests.of_feature(job.case, feature)?);
        }
        if !job.backend.engine.traits().is_bundled {
            let mut variables: Vec<_> = std::env::vars_os().collect();
            variables.retain(|(name, _)| !VOLATILE_VARIABLES.iter().any(|known| name == known));
            variables.sort();
            parts.push(format!("{variables:?}"));
        }
        let key = digest::of_bytes(format!("{parts:?}").as_bytes());
        Ok(Some(Entry { cache: self, path: self.folder.join(key.to_hex().as_str()) }))
    }
}

impl Entry<'_> {
    /// Writes the job's files into `folder`. An entry that is absent or damaged is an error.
    pub fn restore(&self, folder: &Path) -> Result<Finished> {
        let stored = fs::read(&self.path)?;
        let (digest, archive) = stored.split_at(digest::OUT_LEN.min(stored.len()));
        ensure!(self.seal(archive).as_bytes() == digest, "it is damaged");
        ZipArchive::new(Cursor::new(archive))?.extract(folder)?;
        File::options().write(true).open(&self.path)?.set_modified(SystemTime::now())?;
        let [stdout, stderr] = STREAMS.map(|name| fs::read_to_string(folder.join(name)));
        let whole = Captured::whole;
        let (stdout, stderr) = (whole(stdout?), whole(stderr?));
        Ok(Finished { exit: Exit::Status(0), stdout, stderr, elapsed: Default::default() })
    }

    /// Keeps a job that succeeded, unless its files are too large.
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
        for (name, stream) in STREAMS.iter().zip([&finished.stdout, &finished.stderr]) {
            archive.start_file(name, options)?;
            archive.write_all(stream.text.as_bytes())?;
        }
        let archive = archive.finish()?.into_inner();
        write_bytes(&self.path, [self.seal(&archive).as_bytes(), &archive[..]].concat())?;
        let Cache { folder, untrimmed, .. } = self.cache;
        if untrimmed.fetch_add(on_disk(archive.len() as u64), Ordering::Relaxed) >= TRIM_AFTER {
            untrimmed.store(0, Ordering::Relaxed);
            trim(folder, BUDGET);
        }
        Ok(())
    }

    /// Covers the key too, so that an entry under another's name is damaged.
    fn seal(&self, archive: &[u8]) -> digest::Hash {
        let key = self.path.file_name().unwrap_or_default();
        digest::Hasher::new().update(key.as_encoded_bytes()).update(archive).finalize()
    }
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
    format!("{} {features:?}", std::env::consts::ARCH)
}
