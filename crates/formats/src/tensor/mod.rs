//! Tensors in npy, npz, safetensors, PyTorch, WAV and raw files, read a piece at a time.

mod archive;
mod dump;
mod element;
mod npy;
mod npz;
mod raw;
mod reader;
mod safetensors;
mod shards;
mod small;
mod strided;
#[cfg(test)]
mod tests;
mod torch;
mod unique;
mod view;
mod wav;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};

pub use self::dump::{Dump, has_signature, open, read, undo_alphabetical_order};
use self::dump::{read_one, sort_naturally};
pub use self::element::{Dtype, Element};
pub use self::npy::write_npy_header;
pub use self::raw::Raw;
pub use self::reader::{Reader, Values};
pub use self::safetensors::write_safetensors;
pub use self::shards::Shards;
pub use self::small::Small;
use self::view::Step;

/// What a file's only tensor is called where the format gives it no name.
pub const NAMELESS: &str = "value";

/// Says where a tensor's values are. It holds neither them nor an open file.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    /// Row-major: the last axis varies fastest.
    pub shape: Vec<u64>,
    pub element: Element,
    /// Whether the file had complex numbers, whose parts are now a last axis of two.
    pub is_complex: bool,
    /// Whether its values are the characters of words, to which no limit applies.
    pub is_text: bool,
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

#[derive(Clone)]
enum Place {
    Memory(Shared),
    File(PathBuf),
    Deferred(Deferred),
}

pub type Shared = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Writes a file at the path given, and says how the values lie in it.
#[derive(Clone)]
struct Deferred(Arc<Make>);
type Make = dyn Fn(&Path) -> Result<Tensor> + Send + Sync;

impl Place {
    fn deferred(make: impl Fn(&Path) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self::Deferred(Deferred(Arc::new(make)))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Self::File(path) = self { path.fmt(out) } else { out.write_str("..") }
    }
}

/// How the values lie in their place.
#[derive(Clone, Debug, Default)]
struct Layout {
    offset: u64,
    big_endian: bool,
    /// The axes to walk for row-major order, unless the values are stored in it. None has length 1.
    steps: Option<Vec<Step>>,
}

impl Tensor {
    fn new(name: impl Into<String>, shape: Vec<u64>, element: Element, place: Place) -> Self {
        let (name, layout) = (name.into(), Layout::default());
        Self { name, shape, element, is_complex: false, is_text: false, place, layout, fault: None }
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
        let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self::in_memory(name, vec![values.len() as u64], Element::F64, Arc::new(bytes))
    }

    /// Little-endian values in bytes that something else owns.
    pub fn in_memory(
        name: impl Into<String>,
        shape: Vec<u64>,
        element: Element,
        bytes: Shared,
    ) -> Self {
        Self::new(name, shape, element, Place::Memory(bytes))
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
        let make = move |path: &Path| {
            write_npy(path)?;
            open(path)?.pop().context("it holds no array")
        };
        Self::new(name, shape, element, Place::deferred(make))
    }

    /// The same, but its values are those of the file that `make` writes.
    fn made_by(self, make: impl Fn(&Path) -> Result<Self> + Send + Sync + 'static) -> Self {
        Self { place: Place::deferred(make), layout: Layout::default(), ..self }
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

    /// Little-endian, in row-major order.
    pub fn write_values(&self, out: &mut dyn Write) -> Result<()> {
        const PIECE: usize = 1 << 16;
        let mut reader = self.reader()?;
        for _ in 0..self.len().div_ceil(PIECE as u64) {
            out.write_all(reader.next_bytes(PIECE)?)?;
        }
        Ok(())
    }

    /// Where the values end in their place.
    fn end(&self) -> Result<u64> {
        let reach = |step: &Step| (step.len - 1).saturating_mul(step.stride);
        let span = match &self.layout.steps {
            Some(steps) => steps.iter().map(reach).fold(1, u64::saturating_add),
            None => self.len(),
        };
        (span.checked_mul(self.element.size() as u64))
            .and_then(|bytes| bytes.checked_add(self.layout.offset))
            .with_context(|| format!("the shape {:?} is too large for any file", self.shape))
    }
}

/// Bytes left over are refused as well: they would be values that nobody compared.
fn check_size(described: u64, found: u64) -> Result<()> {
    ensure!(found >= described, "it is cut short: {found} bytes of the {described} described");
    ensure!(found == described, "{} bytes follow the values described", found - described);
    Ok(())
}
