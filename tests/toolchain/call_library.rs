//! The engine of a test's checkout: `ENGINE LIBRARY INDEX` calls `write_at` of `overrun.cpp`.

use std::ffi::{CString, c_char, c_int, c_void};

unsafe extern "C" {
    fn dlopen(path: *const c_char, mode: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(c_int)>;
}

fn main() {
    const RTLD_NOW: c_int = 2;
    let args: Vec<_> = std::env::args().collect();
    let path = CString::new(args[1].as_str()).unwrap();
    // SAFETY: both are C strings, and the function has this signature.
    let write_at = unsafe { dlsym(dlopen(path.as_ptr(), RTLD_NOW), c"write_at".as_ptr()) };
    write_at.unwrap()(args[2].parse().unwrap());
}
