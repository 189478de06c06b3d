//! Loads the SYCL library. `Abi` mirrors the functions at the end of `runtime.cpp`.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

const ABI_VERSION: u32 = 2;

pub(super) type Handle = *mut c_void;
/// Null, or a message that stays valid until the thread's next call.
pub(super) type Failure = *const c_char;
/// Takes one key and value of a listing.
type Visitor = unsafe extern "C" fn(state: *mut c_void, key: *const c_char, value: *const c_char);
type Listing = unsafe extern "C" fn(Visitor, state: *mut c_void) -> Failure;

#[repr(C)]
pub(super) struct Abi {
    version: u32,
    list_kernels: Listing,
    list_devices: Listing,
    pub open: unsafe extern "C" fn(index: i64, device: *mut Handle) -> Failure,
    pub name: unsafe extern "C" fn(Handle) -> *const c_char,
    pub allocate: unsafe extern "C" fn(Handle, usize, pinned: bool, *mut *mut u8) -> Failure,
    pub release: unsafe extern "C" fn(Handle, *mut u8) -> Failure,
    pub start_upload: unsafe extern "C" fn(Handle, to: *mut u8, from: *const u8, usize) -> Failure,
    pub await_uploads: unsafe extern "C" fn(Handle) -> Failure,
    pub download: unsafe extern "C" fn(Handle, to: *mut u8, from: *const u8, usize) -> Failure,
    pub launch: unsafe extern "C" fn(
        Handle,
        pass: *const c_char,
        args: *const u8,
        args_bytes: usize,
        results: *mut u8,
        results_bytes: usize,
    ) -> Failure,
}

#[derive(Clone, Copy)]
pub struct Library(pub(super) &'static Abi);

impl Library {
    /// Loads `$ULPGATE_SYCL_LIBRARY`, the library beside this program, or the last one built.
    pub fn load() -> Result<Self> {
        let name = format!("{DLL_PREFIX}ulpgate_sycl{DLL_SUFFIX}");
        let beside = std::env::current_exe()?.with_file_name(name);
        let path = match std::env::var_os("ULPGATE_SYCL_LIBRARY") {
            Some(path) => PathBuf::from(path),
            None if beside.exists() => beside,
            None => super::sources::remembered().unwrap_or(beside),
        };
        let unusable = || {
            format!(
                "cannot load the SYCL library {}; `ulpgate build` makes it, and \
                 ULPGATE_SYCL_LIBRARY names it",
                path.display()
            )
        };
        // SAFETY: the library is our own, and its initialisers only register kernels.
        let library = unsafe { libloading::Library::new(&path) }.with_context(unusable)?;
        // The SYCL runtime's threads and exit handlers outlive any owner, so it is never unloaded.
        let library = Box::leak(Box::new(library));
        // SAFETY: the symbol returns a static table whose first field is its version.
        let abi = unsafe {
            let table = library.get::<unsafe extern "C" fn() -> *const Abi>(b"ulpgate_abi");
            table.with_context(unusable)?()
        };
        // SAFETY: as above; the rest is read only if the version is ours.
        let version = unsafe { abi.cast::<u32>().read() };
        ensure!(version == ABI_VERSION, "{} is of another version of ulpgate", path.display());
        // SAFETY: this version's table has `Abi`'s layout and is never freed.
        Ok(Self(unsafe { &*abi }))
    }

    /// The kernels that the SYCL runtime knows, by their mangled names.
    pub fn kernel_ids(self) -> Result<Vec<String>> {
        Ok(list(self.0.list_kernels)?.into_iter().map(|(_, id)| id).collect())
    }

    pub fn devices(self) -> Result<Vec<IndexMap<String, serde_json::Value>>> {
        let mut devices: Vec<IndexMap<_, _>> = Vec::new();
        for (key, text) in list(self.0.list_devices)? {
            if key == "index" {
                devices.push(IndexMap::new());
            }
            let value = match key.as_str() {
                "name" | "vendor" | "driver" | "backend" | "type" => text.into(),
                _ => text.parse()?,
            };
            devices.last_mut().context("a device has no index")?.insert(key, value);
        }
        Ok(devices)
    }
}

fn list(listing: Listing) -> Result<Vec<(String, String)>> {
    unsafe extern "C" fn collect(state: *mut c_void, key: *const c_char, value: *const c_char) {
        // SAFETY: `state` is the vector below, and both strings live for this call.
        unsafe { (*state.cast::<Vec<(String, String)>>()).push((text(key), text(value))) }
    }
    let mut entries: Vec<(String, String)> = Vec::new();
    // SAFETY: the library calls `collect` only before it returns.
    unsafe { check(listing(collect, (&raw mut entries).cast())) }?;
    Ok(entries)
}

/// # Safety
/// `string` must be a C string.
pub(super) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// # Safety
/// `failure` must come straight from the library.
pub(super) unsafe fn check(failure: Failure) -> Result<()> {
    if !failure.is_null() {
        // SAFETY: the library's messages are C strings.
        bail!("SYCL: {}", unsafe { text(failure) });
    }
    Ok(())
}
