//! Small cases whose answers follow from the definitions, so twins cannot all be wrong together.

use crate::*;

/// The parts of one operation on one tensor, in the order of their names.
fn parts(tensors: &[NewTensor], feature: &str) -> Vec<Vec<f64>> {
    let words = format!("run --backend scalar --tensor {}", tensors[0].name);
    let outputs = Sample::of(tensors).outputs(&words, &[feature]);
    outputs.into_values().map(|output| output.values).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    approx::assert_relative_eq!(found, expected, epsilon = 1e-6, max_relative = 1e-6);
}

#[test]
fn quantisers_round_ties_as_ggml_does() {
    let mut row = [0.0; 256];
    row[..4].copy_from_slice(&[127.0, 0.5, 1.5, -2.5]);
    let bytes = |to: &str| -> Vec<u8> {
        let found = parts(&[floats("x", 256, &row)], &format!("quantize=to={to}"));
        found[0].iter().map(|&byte| byte as u8).collect()
    };
    // In f16, 1 is 0x3C00 and 127 is 0x57F0.
    assert_eq!(bytes("Q8_0")[..7], [0, 0x3C, 127, 1, 2, 253, 0]);
    assert_eq!(bytes("Q8_0")[34..], [0; 7 * 34]);
    assert_eq!(bytes("Q8_1")[..8], [0, 0x3C, 0xF0, 0x57, 127, 1, 2, 253]);
    // Q8_K makes its peak negative, and ends in the strips' sums.
    assert_eq!(bytes("Q8_K")[..8], [0, 0, 0x80, 0xBF, 129, 0, 254, 2]);
    assert_eq!(bytes("Q8_K")[260..262], (-127i16).to_le_bytes());
}

#[test]
fn the_router_gives_ties_to_the_lowest_index_and_renormalises() {
    let logits = [0.0, 2f32.ln(), -9.0, 6f32.ln(), 2f32.ln(), 2f32.ln()];
    let found = parts(&[floats("x", 6, &logits)], "router=k=3");
    assert_eq!(found[0], [3.0, 1.0, 4.0]);
    assert_near(&found[1], &[0.6, 0.2, 0.2]);
}

#[test]
fn operations_on_rows_follow_their_formulas() {
    let of = |row: &[f32], feature| parts(&[floats("x", row.len(), row)], feature).remove(0);
    assert_near(&of(&[1.0, -7.0], "rms_norm=eps=75"), &[0.1, -0.7]);
    assert_near(&of(&[0.0, 3f32.ln(), f32::NEG_INFINITY], "softmax"), &[0.25, 0.75, 0.0]);
    assert_near(&of(&[3f32.ln(), -200.0, 200.0], "silu"), &[0.75 * 3f64.ln(), 0.0, 200.0]);
    let ((sin, cos), (slow_sin, slow_cos)) = (3f64.sin_cos(), 0.3f64.sin_cos());
    let turned = of(&[1.0, 0.0, 0.0, 1.0], "rope=position=3:base=100");
    assert_near(&turned, &[cos, sin, -slow_sin, slow_cos]);
    let turned = of(&[1.0, 0.0, 0.0, 1.0], "rope=position=3:base=100:neox=true");
    assert_near(&turned, &[cos, -slow_sin, sin, slow_cos]);
}

#[test]
fn matvec_takes_its_columns_from_a_tensor() {
    let weights = floats("w", 2, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let found =
        parts(&[weights, floats("x", 2, &[1.0, 10.0, 0.0, -1.0])], "matvec=columns=2:input=x");
    assert_eq!(found[0], [21.0, -2.0, 43.0, -4.0, 65.0, -6.0]);
}

#[test]
fn each_group_uses_its_own_expert_and_empty_groups_use_none() {
    // Of five experts with one weight each, two groups fall on the second and the fourth.
    let one_each = |role: &str, weights: [f32; 5]| {
        stored(role, TensorType::F32, &[1, 1, 5], bytemuck::cast_slice(&weights))
    };
    let nan = f32::NAN;
    let layer = [
        one_each("gate_exps", [nan, 1.0, nan, 2.0, nan]),
        one_each("up_exps", [nan, 3.0, nan, 5.0, nan]),
        one_each("down_exps", [nan, 7.0, nan, 11.0, nan]),
    ];
    let x = parts(&[floats("w", 1, &[1.0])], "matvec")[0][0];
    let hidden = |gate: f64, up: f64| gate * x / (1.0 + (-gate * x).exp()) * up * x;
    let found = parts(&layer, "experts=tokens=1:k=2:groups=2");
    assert_near(&found[0], &[hidden(1.0, 3.0), hidden(2.0, 5.0)]);
    assert_near(&found[1], &[7.0 * hidden(1.0, 3.0), 11.0 * hidden(2.0, 5.0)]);
}

#[test]
fn a_tensor_of_many_pieces_keeps_its_order_and_its_positions() {
    let rows = 5000;
    let values: Vec<f32> = (0..rows * 1000).map(|at| (at / 1000) as f32).collect();
    let sample = Sample::of(&[floats("x", 1000, &values), floats("ones", 1000, &[1.0; 1000])]);
    let features = ["dequant", "matvec=input=ones", "rope"];
    let found: Vec<_> = sample.outputs("run --tensor x", &features).into_values().collect();
    for row in 0..rows {
        let size = row as f64;
        assert_eq!((found[0].values[1000 * row], found[1].values[row]), (size, 1000.0 * size));
        let turned = size * (size.cos() - size.sin());
        approx::assert_abs_diff_eq!(found[2].values[1000 * row], turned, epsilon = 1e-6 * size);
    }
}
