//! The C++ sources, carried so that an installed ulpgate can build them with no checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, File, include_dir};
use ulpgate_formats::digest;
use ulpgate_formats::files::{cache_dir, has_extension, write_atomically};

static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR");

/// The top folder holds only Rust and cargo's files, which differ in a package.
fn sources() -> impl Iterator<Item = &'static File<'static>> {
    KERNELS.dirs().flat_map(files_in).filter(|file| !has_extension(file.path(), &["rs"]))
}

fn files_in(folder: &'static Dir<'_>) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files_in)).collect()
}

pub fn write(out: &Path) -> Result<()> {
    sources().try_for_each(|file| {
        write_atomically(&out.join(file.path()), |to| Ok(to.write_all(file.contents())?))
    })
}

/// The note is named by a digest of the sources, so it never leads to a library of other ones.
fn note() -> Result<PathBuf> {
    let sources = sources().map(File::contents);
    Ok(cache_dir()?.join("libraries").join(digest::of_parts(sources)))
}

pub fn remember(library: &Path) -> Result<()> {
    if remembered().as_deref() == Some(library) {
        return Ok(());
    }
    write_atomically(&note()?, |to| Ok(write!(to, "{}", library.display())?))
}

pub fn remembered() -> Option<PathBuf> {
    std::fs::read_to_string(note().ok()?).ok().map(PathBuf::from)
}
