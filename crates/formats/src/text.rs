//! Text files as people save them.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The largest configuration file: manifests, tolerances, recipes and models.
pub const CONFIGURATION_LIMIT: u64 = 4 << 20;

/// Opens `path` as UTF-8, whatever byte order mark it has. A file past `limit` bytes is refused.
pub fn open(path: &Path, limit: u64) -> Result<impl Read + use<>> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let size = file.metadata().with_context(unreadable)?.len();
    ensure!(
        size <= limit,
        "{}: its {size} bytes are past the limit of {} MiB for this kind of file",
        path.display(),
        limit >> 20
    );
    let (mut text, mut start) =
        (DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(limit)), Vec::new());
    text.by_ref().take(3).read_to_end(&mut start).with_context(unreadable)?;
    ensure!(
        start != b"```",
        "{}: it is inside a Markdown code fence; delete its first and last lines",
        path.display()
    );
    Ok(Cursor::new(start).chain(text))
}

pub fn read_configuration(path: &Path) -> Result<String> {
    std::io::read_to_string(open(path, CONFIGURATION_LIMIT)?)
        .with_context(|| format!("cannot read {}", path.display()))
}
