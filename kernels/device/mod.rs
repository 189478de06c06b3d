//! A SYCL device, as the twins use it: memory, uploads, and passes launched by name.

mod library;
mod memory;
pub mod probe;
pub mod sources;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr;

use anyhow::{Context, Result};
use bytemuck::{NoUninit, Pod};

pub use self::library::Library;
use self::library::{Abi, Handle, check, text};
pub use self::memory::{Address, Buffer, Pinned, Table};

/// One thread drives a device. It stays open until the process ends.
pub struct Device {
    abi: &'static Abi,
    handle: Handle,
    name: String,
    tables: RefCell<HashMap<u64, Buffer>>,
}

impl Device {
    /// Opens the device at `index` in [`Library::devices`], or the runtime's own choice.
    pub fn open(index: Option<usize>) -> Result<Self> {
        let Library(abi) = Library::load()?;
        let index = index.map_or(Ok(-1), i64::try_from)?;
        let mut handle = ptr::null_mut();
        // SAFETY: `open` writes a handle unless it fails, and an open device has a name.
        let name = unsafe {
            check((abi.open)(index, &mut handle)).context("no SYCL device could be opened")?;
            text((abi.name)(handle))
        };
        Ok(Self { abi, handle, name, tables: RefCell::default() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs the C++ pass of this name and waits for its `count` results.
    ///
    /// `args` mirrors the pass's own struct; the library refuses one of another size. The results
    /// start as zeros, so a pass may add to them.
    pub fn run<T: Pod>(&self, pass: &CStr, args: &impl NoUninit, count: usize) -> Result<Vec<T>> {
        let mut results = vec![T::zeroed(); count];
        self.launch(pass, bytemuck::bytes_of(args), bytemuck::cast_slice_mut(&mut results))?;
        Ok(results)
    }

    /// Queues a pass that leaves its work in buffers, and does not wait.
    pub fn enqueue(&self, pass: &CStr, args: &impl NoUninit) -> Result<()> {
        self.launch(pass, bytemuck::bytes_of(args), &mut [])
    }

    fn launch(&self, pass: &CStr, args: &[u8], results: &mut [u8]) -> Result<()> {
        // SAFETY: both slices are valid for their lengths, and the library keeps neither.
        unsafe {
            check((self.abi.launch)(
                self.handle,
                pass.as_ptr(),
                args.as_ptr(),
                args.len(),
                results.as_mut_ptr(),
                results.len(),
            ))
        }
        .with_context(|| format!("the device pass {pass:?} failed"))
    }
}
