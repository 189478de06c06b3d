//! Device memory, pinned host memory, and the copies between them.

use std::collections::hash_map::Entry;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::Device;
use super::library::{Abi, Handle, check};

/// A device pointer as a pass's arguments hold it. C++ sees a typed pointer.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(u64);

impl Address {
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

struct Allocation {
    abi: &'static Abi,
    device: Handle,
    start: *mut u8,
    bytes: usize,
}

impl Allocation {
    fn new(device: &Device, bytes: usize, pinned: bool) -> Result<Self> {
        let mut start = ptr::null_mut();
        // SAFETY: `allocate` writes a pointer unless it fails.
        unsafe { check((device.abi.allocate)(device.handle, bytes, pinned, &mut start)) }?;
        Ok(Self { abi: device.abi, device: device.handle, start, bytes })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the pointer is this device's, and `release` waits for the work that may use it.
        // A device that fails here has already failed the pass whose results mattered.
        unsafe { (self.abi.release)(self.device, self.start) };
    }
}

/// Device memory. It starts filled with 0xFF, so that a float read too early is NaN.
pub struct Buffer(Allocation);

impl Buffer {
    pub fn address(&self) -> Address {
        Address(self.0.start as u64)
    }
}

/// Host memory that the device copies from directly.
pub struct Pinned(Allocation);

// SAFETY: it is plain host memory with one owner, and the SYCL runtime frees from any thread.
unsafe impl Send for Pinned {}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the library returned this many initialised bytes.
        unsafe { std::slice::from_raw_parts(self.0.start, self.0.bytes) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and no upload outlives its borrow.
        unsafe { std::slice::from_raw_parts_mut(self.0.start, self.0.bytes) }
    }
}

/// A copy to the device that may still be under way.
pub struct Upload<'a> {
    device: &'a Device,
    from: Pinned,
}

impl Upload<'_> {
    /// Waits for it, and gives back its source.
    pub fn finish(self) -> Result<Pinned> {
        self.device.await_uploads().map(|()| self.from)
    }
}

/// Constants that all twins share: a slice on the host, uploaded once for the device.
pub struct Table<T> {
    id: u64,
    values: Vec<T>,
}

impl<T: Pod> Table<T> {
    pub fn new(values: Vec<T>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), values }
    }

    pub fn on(&self, device: &Device) -> Result<Address> {
        Ok(match device.tables.borrow_mut().entry(self.id) {
            Entry::Occupied(known) => known.get().address(),
            Entry::Vacant(slot) => slot.insert(device.buffer_of(&self.values)?).address(),
        })
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl Device {
    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        Allocation::new(self, bytes, false).map(Buffer)
    }

    pub fn pinned(&self, bytes: usize) -> Result<Pinned> {
        Allocation::new(self, bytes, true).map(Pinned)
    }

    pub fn buffer_of<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        let buffer = self.buffer(size_of_val(values))?;
        self.upload(&buffer, 0, values)?;
        Ok(buffer)
    }

    /// Copies to `offset` bytes into `to`, after every pass queued so far. It returns when the
    /// copy is complete, so the source may be overwritten at once.
    pub fn upload<T: Pod>(&self, to: &Buffer, offset: usize, from: &[T]) -> Result<()> {
        // SAFETY: the copy is complete on return.
        unsafe { self.start_copy(to, offset, bytemuck::cast_slice(from)) }?;
        self.await_uploads()
    }

    /// The same to the start of `to`, beside the passes that are queued from now on.
    pub fn start_upload(&self, to: &Buffer, from: Pinned) -> Result<Upload<'_>> {
        // SAFETY: the upload owns the source, and freeing that waits for the copy.
        unsafe { self.start_copy(to, 0, &from) }?;
        Ok(Upload { device: self, from })
    }

    /// # Safety
    /// `from` must stay as it is until the copy is complete.
    unsafe fn start_copy(&self, to: &Buffer, offset: usize, from: &[u8]) -> Result<()> {
        ensure!(offset + from.len() <= to.0.bytes, "an upload is larger than its buffer");
        let to = to.0.start.wrapping_add(offset);
        // SAFETY: both ranges were checked.
        unsafe { check((self.abi.start_upload)(self.handle, to, from.as_ptr(), from.len())) }
    }

    fn await_uploads(&self) -> Result<()> {
        // SAFETY: the handle is open.
        unsafe { check((self.abi.await_uploads)(self.handle)) }
    }

    /// Copies from the start of `from`, after every pass queued so far.
    pub fn download<T: Pod>(&self, from: &Buffer, to: &mut [T]) -> Result<()> {
        let bytes = size_of_val(to);
        ensure!(bytes <= from.0.bytes, "a download is larger than its buffer");
        let to = to.as_mut_ptr().cast();
        // SAFETY: both ranges were checked, and the copy is complete on return.
        unsafe { check((self.abi.download)(self.handle, to, from.0.start, bytes)) }
    }
}
