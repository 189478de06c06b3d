//! Products in the arithmetics of real backends, and in coarser ones than they may use.

use half::f16;
use ulpgate_formats::gguf::TensorType::{F16, F32};

use super::{device, tensor};
use crate::DeviceKind::{self, Cpu, Gpu};
use crate::graph::fit::Fit;
use crate::graph::fragment::{Fragment, Op, Tensor};
use crate::graph::twins::arithmetic::PRECISION_F32;
use crate::graph::twins::judge;

fn noise(n: usize) -> f32 {
    ((n as f32 * 12.9898).sin() * 43758.547).fract()
}

fn half(value: f32) -> f32 {
    f16::from_f32(value).to_f32()
}

/// Weights in f16, and one column of activations.
struct Product {
    weights: Vec<f32>,
    activations: Vec<f32>,
    precision: i32,
}

impl Product {
    fn new(terms: usize, rows: usize) -> Self {
        let weights = (0..terms * rows).map(|n| half(noise(n))).collect();
        Self { weights, activations: (0..terms).map(|n| noise(7 * n + 1)).collect(), precision: 0 }
    }

    /// As a matrix unit makes it: `tile` terms at a time, into a sum that `round` rounds.
    fn by_tiles(&self, tile: usize, round: fn(f32) -> f32) -> Vec<f32> {
        let of_row = |row: &[f32]| {
            let terms =
                Vec::from_iter(row.iter().zip(&self.activations).map(|(w, &x)| w * half(x)));
            terms.chunks(tile).fold(0.0, |sum, tile| round(sum + tile.iter().sum::<f32>()))
        };
        self.weights.chunks(self.activations.len()).map(of_row).collect()
    }

    fn judge(
        &self,
        found: &[f32],
        (backend, kind): (&str, DeviceKind),
        turn: Option<usize>,
    ) -> Fit {
        let (terms, rows, name) = (self.activations.len(), found.len(), String::from("MUL_MAT"));
        let (params, sources) = (vec![self.precision], vec![Some(0), Some(1)]);
        let op = Some(Op { family: name.clone(), name, params, sources });
        let tensors = vec![
            Tensor {
                weights_in: "device".into(),
                ..tensor(F16, [terms, rows, 1, 1], &self.weights)
            },
            tensor(F32, [terms, 1, 1, 1], &self.activations),
            Tensor { op, ..tensor(F32, [rows, 1, 1, 1], found) },
        ];
        let nodes = Fragment { tensors };
        judge(&nodes, &nodes.result().data, &device(backend, kind), turn).unwrap()
    }
}

#[test]
fn a_gpu_may_keep_sums_of_tiles_in_f16_and_is_then_held_to_that() {
    let mut product = Product::new(576, 2000);
    // In one row all terms have one sign, so its sum grows large and rounds coarsely.
    product.weights[576 * 1999..].fill(half(0.011_345));
    product.activations.fill(1.0);
    let mut found = product.by_tiles(16, half);
    let sound = product.judge(&found, ("Vulkan", Gpu), None);
    assert_eq!((sound.fails(), sound.arithmetic), (false, "f16 sums of tiles"));
    assert_eq!(product.judge(&found, ("CPU", Cpu), None).fails(), !cfg!(target_arch = "aarch64"));
    found[1999] *= 1.03;
    let faulty = product.judge(&found, ("Vulkan", Gpu), None);
    assert_eq!((faulty.outside, faulty.arithmetic), (1, "f16 sums of tiles"));
}

#[test]
fn f16_sums_fail_where_a_node_asks_for_f32_however_few_its_terms() {
    for backend in ["CUDA", "Vulkan", "a new one"] {
        let mut product = Product::new(64, 200);
        let (in_half, in_single) = (product.by_tiles(16, half), product.by_tiles(16, |sum| sum));
        assert!(!product.judge(&in_half, (backend, Gpu), None).fails(), "{backend}");
        product.precision = PRECISION_F32;
        assert!(!product.judge(&in_single, (backend, Gpu), None).fails(), "{backend}");
        assert!(product.judge(&in_half, (backend, Gpu), None).fails(), "{backend}");
    }
}

#[test]
fn a_known_backend_may_use_only_its_own_arithmetic() {
    let product = Product::new(64, 200);
    let found = product.by_tiles(16, |sum| sum);
    assert_eq!(product.judge(&found, ("CPU", Cpu), None).arithmetic, "16-bit activations");
    assert!(product.judge(&found, ("BLAS", DeviceKind::Accelerator), None).fails());
    assert!(!product.judge(&found, ("a new one", DeviceKind::Accelerator), None).fails());
}

#[test]
fn a_sample_finds_a_wrong_lane_a_wrong_tail_and_any_nan() {
    let product = Product::new(1024, 12_291);
    let sound = product.by_tiles(16, |sum| sum);
    let fit = product.judge(&sound, ("CPU", Cpu), Some(1));
    assert!(!fit.fails() && fit.left_out > fit.compared && fit.compared + fit.left_out == 12_291);
    let faults: [fn(usize, f32) -> f32; 3] = [
        |row, value| if row % 256 == 77 { value + 0.1 } else { value },
        |row, value| if row == 12_289 { value + 0.1 } else { value },
        |row, value| if row == 5001 { f32::NAN } else { value },
    ];
    for fault in faults {
        let found = Vec::from_iter(sound.iter().enumerate().map(|(row, &value)| fault(row, value)));
        assert!(product.judge(&found, ("CPU", Cpu), Some(1)).fails());
    }
}
