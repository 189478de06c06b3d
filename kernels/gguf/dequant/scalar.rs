use ulpgate_formats::gguf::TensorType;

use crate::gguf::blocks::{STRIP, plain, strips, values_in};

pub fn decode(kind: TensorType, bytes: &[u8], out: &mut [f32]) {
    if kind.is_quantised() {
        for (strip, out) in strips(kind, bytes).zip(out.chunks_mut(STRIP)) {
            out.copy_from_slice(&strip.codes.map(|code| strip.value(code)));
        }
    } else {
        for (bytes, out) in bytes.chunks(kind.block_bytes()).zip(out) {
            *out = plain(kind, bytes);
        }
    }
}

pub fn decoded(kind: TensorType, bytes: &[u8]) -> Vec<f32> {
    let mut values = vec![0.0; values_in(kind, bytes)];
    decode(kind, bytes, &mut values);
    values
}
