//! Replaces MinGW's `fmaf`, which rounds wrongly. `mul_add` calls it wherever the processor's own
//! instruction is not enabled, so `scalar` would differ from `cpu`.

// SAFETY: it has the C function's signature and meaning, and `libm` does not call it.
#[unsafe(no_mangle)]
extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    libm::fmaf(a, b, c)
}
