//! Tensors in npy, npz and safetensors files, read a piece at a time.

mod archive;
mod element;
mod fortran;
mod npy;
mod npz;
mod reader;
mod safetensors;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};

pub use element::Element;
pub use npy::write_npy_header;
pub use reader::{Reader, Values};
pub use safetensors::write_safetensors;

use super::positioned::PositionedFile;

/// Says where a tensor's values are. It holds neither them nor an open file.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    /// Row-major: the last axis varies fastest.
    pub shape: Vec<u64>,
    pub element: Element,
    place: Place,
    layout: Layout,
    /// Why it cannot be read, if so. Finding out may take a pass over its bytes.
    fault: Option<Fault>,
}

#[derive(Clone)]
struct Fault(Arc<LazyLock<Option<String>, Box<FindFault>>>);
type FindFault = dyn FnOnce() -> Option<String> + Send;

impl fmt::Debug for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("..")
    }
}

#[derive(Clone, Debug)]
enum Place {
    Memory(Arc<Vec<f64>>),
    File(PathBuf),
    Deferred(Deferred),
}

/// Writes an npy file at the path given.
#[derive(Clone)]
struct Deferred(Arc<WriteNpy>);
type WriteNpy = dyn Fn(&Path) -> Result<()> + Send + Sync;

impl fmt::Debug for Deferred {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("..")
    }
}

/// How the values lie in their place.
#[derive(Clone, Copy, Debug, Default)]
struct Layout {
    offset: u64,
    big_endian: bool,
    fortran_order: bool,
}

impl Tensor {
    fn new(name: impl Into<String>, shape: Vec<u64>, element: Element, place: Place) -> Self {
        Self { name: name.into(), shape, element, place, layout: Layout::default(), fault: None }
    }

    /// An entry of a file whose other entries may still be read.
    pub fn unreadable(name: impl Into<String>, cause: anyhow::Error) -> Self {
        Self::from_values(name, Vec::new()).checked_by(|| Err(cause))
    }

    /// `check` runs once, before any value is read.
    fn checked_by(self, check: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        let find = Box::new(|| check().err().map(|cause| format!("{cause:#}")));
        Self { fault: Some(Fault(Arc::new(LazyLock::new(find)))), ..self }
    }

    /// Fails for a tensor that cannot be read, whose shape and type then mean nothing.
    pub fn check(&self) -> Result<()> {
        match self.fault.as_ref().and_then(|Fault(fault)| fault.as_deref()) {
            Some(cause) => bail!("{cause}"),
            None => Ok(()),
        }
    }

    pub fn from_values(name: impl Into<String>, values: Vec<f64>) -> Self {
        Self::new(name, vec![values.len() as u64], Element::F64, Place::Memory(Arc::new(values)))
    }

    /// Plain little-endian values that start at `offset` in any file.
    pub fn stored_at(
        name: impl Into<String>,
        shape: Vec<u64>,
        element: Element,
        path: impl Into<PathBuf>,
        offset: u64,
    ) -> Self {
        let layout = Layout { offset, ..Layout::default() };
        Self { layout, ..Self::new(name, shape, element, Place::File(path.into())) }
    }

    /// Values that have to be unpacked or decoded. Each reader has `write_npy` put them in a
    /// temporary file, so that only the tensors being read take room.
    pub fn deferred(
        name: impl Into<String>,
        shape: Vec<u64>,
        element: Element,
        write_npy: impl Fn(&Path) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, shape, element, Place::Deferred(Deferred(Arc::new(write_npy))))
    }

    /// The number of elements. A shape too large to count saturates, and cannot be read.
    pub fn len(&self) -> u64 {
        self.shape.iter().fold(1, |count, &axis| count.saturating_mul(axis))
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn reader(&self) -> Result<Reader> {
        self.check()?;
        Reader::new(self)
    }

    /// Where the values end in their place.
    fn end(&self) -> Result<u64> {
        (self.len().checked_mul(self.element.size() as u64))
            .and_then(|bytes| bytes.checked_add(self.layout.offset))
            .with_context(|| format!("the shape {:?} is too large for any file", self.shape))
    }
}

/// Lists the tensors of an npy, npz or safetensors file. An npy's only one is named `value`.
pub fn open(path: &Path) -> Result<Vec<Tensor>> {
    let file = PositionedFile::open(path)?;
    let mut start = [0; 9];
    let known = file.size().min(9) as usize;
    file.read_exact_at(&mut start[..known], 0)?;
    let list = || match start {
        _ if known == 0 => bail!("the file is empty"),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(vec![npy::open(path, file.size())?]),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => npz::open(archive::open(path)?, path),
        [.., b'{'] => safetensors::open(&file),
        _ => bail!("it is not an npy, npz or safetensors file"),
    };
    list().with_context(|| path.display().to_string())
}

/// Bytes left over are refused as well: they would be values that nobody compared.
fn check_size(described: u64, found: u64) -> Result<()> {
    ensure!(found >= described, "it is cut short: {found} bytes of the {described} described");
    ensure!(found == described, "{} bytes follow the values described", found - described);
    Ok(())
}
