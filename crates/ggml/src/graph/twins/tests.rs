use half::f16;
use ulpgate_formats::gguf::TensorType;

use crate::DeviceKind;
use crate::graph::fit::Fit;
use crate::graph::fragment::{Data, Fragment, Op, Tensor};

const TERMS: usize = 576;
const ROWS: usize = 2000;

fn tensor(kind: TensorType, [width, height]: [usize; 2], bytes: Vec<u8>) -> Tensor {
    let (size, shape) = (kind.block_bytes(), [width, height, 1, 1]);
    let strides = [size, size * width, bytes.len(), bytes.len()];
    Tensor { type_id: kind.id(), shape, strides, data: bytes.into(), ..Tensor::default() }
}

/// A product as a matrix unit makes it: 16 terms at a time, into a sum that is kept in f16.
fn product_by_tiles(device: DeviceKind, last_row_times: f32) -> Fit {
    let noise = |n: usize| ((n as f32 * 12.9898).sin() * 43758.547).fract();
    // In one row all terms have one sign, so its sum grows large and rounds coarsely.
    let weight = |n: usize| if n / TERMS == ROWS - 1 { 0.011_345 } else { noise(n) };
    let weights: Vec<_> = (0..TERMS * ROWS).map(|n| f16::from_f32(weight(n))).collect();
    let activations = vec![1f32; TERMS];
    let add = |sum: f32, tile: &[f16]| {
        f16::from_f32(sum + tile.iter().map(|weight| weight.to_f32()).sum::<f32>()).to_f32()
    };
    let mut found: Vec<_> =
        weights.chunks(TERMS).map(|row| row.chunks(16).fold(0.0, add)).collect();
    found[ROWS - 1] *= last_row_times;

    let weights = tensor(TensorType::F16, [TERMS, ROWS], bytemuck::pod_collect_to_vec(&weights));
    let (family, name) = ("MUL_MAT".into(), "MUL_MAT".into());
    let op = Op { family, name, params: Vec::new(), sources: vec![Some(0), Some(1)] };
    let result = tensor(TensorType::F32, [ROWS, 1], bytemuck::pod_collect_to_vec(&found));
    let data: Data = result.data.clone();
    let tensors = vec![
        Tensor { weights_in: "device".into(), ..weights },
        tensor(TensorType::F32, [TERMS, 1], bytemuck::pod_collect_to_vec(&activations)),
        Tensor { op: Some(op), ..result },
    ];
    super::judge(&Fragment { tensors }, &data, device).unwrap().unwrap()
}

#[test]
fn a_gpu_may_keep_sums_of_tiles_in_f16_and_is_then_held_to_that() {
    let sound = product_by_tiles(DeviceKind::Gpu, 1.0);
    assert_eq!((sound.fails(), sound.arithmetic), (false, "f16 sums of tiles"));
    let faulty = product_by_tiles(DeviceKind::Gpu, 1.03);
    assert_eq!((faulty.outside, faulty.arithmetic), (1, "f16 sums of tiles"));
    assert_eq!(product_by_tiles(DeviceKind::Cpu, 1.0).fails(), !cfg!(target_arch = "aarch64"));
}
