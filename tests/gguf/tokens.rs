//! The operations on tokens against their definitions, worked out here in another form.

use std::collections::HashSet;

use crate::*;

/// The parts of one operation on rows of `length`, in the order of their names.
fn parts(length: usize, values: &[f32], feature: &str) -> Vec<Vec<f64>> {
    let outputs =
        Sample::of(&[floats("x", length, values)]).outputs("run --backend scalar", &[feature]);
    outputs.into_values().map(|output| output.values).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    approx::assert_relative_eq!(found, expected, epsilon = 2e-6, max_relative = 2e-6);
}

fn scattered(count: usize) -> Vec<f32> {
    (0..count).map(|n| 2.0 * ((n * n) as f64 * 0.37).sin() as f32).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn each_mask_leaves_the_tokens_that_it_names() {
    // With queries of zero the output is the mean of the values seen, and each value is one bit.
    let tokens: Vec<f32> = (0..6).flat_map(|n| [0.0, 1.0, (1 << n) as f32]).collect();
    for (options, seen) in [
        ("causal=true", [0b1u8, 0b11, 0b111, 0b1111, 0b11111, 0b111111]),
        ("causal=false", [0b111111; 6]),
        ("window=2", [0b1, 0b11, 0b110, 0b1100, 0b11000, 0b110000]),
        ("window=2:causal=false", [0b11, 0b111, 0b1110, 0b11100, 0b111000, 0b110000]),
        ("sequences=2", [0b1, 0b10, 0b101, 0b1010, 0b10101, 0b101010]),
        ("context=4", [0b1, 0b11, 0b111, 0b1111, 0b10000, 0b110000]),
    ] {
        let found = parts(3, &tokens, &format!("attention=heads=1:kv_heads=1:{options}"));
        assert_near(&found[0], &seen.map(|bits| f64::from(bits) / f64::from(bits.count_ones())));
    }
    let spoilt = [1.0, 1.0, 5.0, 1.0, f32::NAN, f32::NAN];
    let found = parts(3, &spoilt, "attention=heads=1:kv_heads=1").remove(0);
    assert!(found[0] == 5.0 && found[1].is_nan(), "{found:?}");
}

#[test]
fn neighbouring_heads_share_keys_and_values() {
    // Six query heads, two key heads and two value heads of five values, and one value left over.
    let tokens = scattered(40 * 51);
    let head = |token: usize, n: usize| -> Vec<f64> {
        tokens[token * 51 + 5 * n..][..5].iter().map(|&x| x.into()).collect()
    };
    let mut expected = Vec::new();
    for token in 0..40 {
        for (n, shared) in [0, 0, 0, 1, 1, 1].into_iter().enumerate() {
            let odds = |other| (dot(&head(token, n), &head(other, 6 + shared)) / 5f64.sqrt()).exp();
            let total: f64 = (0..=token).map(odds).sum();
            let sum =
                |at: usize| (0..=token).map(|t| odds(t) * head(t, 8 + shared)[at]).sum::<f64>();
            expected.extend((0..5).map(|at| sum(at) / total));
        }
    }
    assert_near(&parts(51, &tokens, "attention=heads=6:kv_heads=2")[0], &expected);
}

#[test]
fn attention_reads_keys_and_values_as_the_cache_returns_them() {
    let tokens = scattered(9 * 96);
    let mut rounded: Vec<f32> =
        parts(96, &tokens, "kv_cache=to=Q4_1")[1].iter().map(|&x| x as f32).collect();
    for (row, own) in rounded.chunks_mut(96).zip(tokens.chunks(96)) {
        row[..32].copy_from_slice(&own[..32]);
    }
    let plain = "attention=heads=1:kv_heads=1";
    let cached = parts(96, &tokens, &format!("{plain}:cache=Q4_1"));
    assert_eq!(cached, parts(96, &rounded, plain));
    assert_ne!(cached, parts(96, &tokens, plain));
}

/// The bytes of the one cell of two that a single row was written to.
fn cell_of(row: &[f32], to: &str) -> Vec<u8> {
    let cells = parts(row.len(), row, &format!("kv_cache=to={to}")).remove(0);
    let cells: Vec<u8> = cells.into_iter().map(|byte| byte as u8).collect();
    let mut written = cells.chunks(cells.len() / 2).filter(|cell| cell.iter().any(|&b| b != 0xA5));
    let cell = written.next().unwrap().to_vec();
    assert_eq!(written.next(), None);
    cell
}

#[test]
fn the_cache_holds_ggmls_bytes() {
    let block =
        |start: [f32; 4]| std::array::from_fn::<_, 32, _>(|n| *start.get(n).unwrap_or(&0.0));
    // In f16, 1 is 0x3C00 and -2 is 0xC000. The first of two peaks is the lowest code, the top
    // code is held, halves round up, and a byte's high nibble is 16 values later.
    assert_eq!(
        cell_of(&block([-8.0, 8.0, 0.5, -0.5]), "Q4_0")[..6],
        [0, 0x3C, 0x80, 0x8F, 0x89, 0x88]
    );
    let five = cell_of(&block([16.0, -16.0, 1.0, -1.0]), "Q5_0");
    assert_eq!(five[..10], [0, 0xBC, 0b1111_1010, 0xFF, 0xFF, 0xFF, 0, 15, 15, 1]);
    let floored = cell_of(&block([-2.0, 13.0, 0.5, 0.4]), "Q4_1");
    assert_eq!(floored[..8], [0, 0x3C, 0, 0xC0, 0x20, 0x2F, 0x23, 0x22]);
    let floored = cell_of(&block([-2.0, 29.0, 14.0, 13.0]), "Q5_1");
    assert_eq!(floored[..12], [0, 0x3C, 0, 0xC0, 0b110, 0, 0, 0, 0x20, 0x2F, 0x20, 0x2F]);
    assert_eq!(cell_of(&block([127.0, 0.5, 1.5, -2.5]), "Q8_0")[..6], [0, 0x3C, 127, 1, 2, 253]);
    // Ties go to the even neighbour.
    assert_eq!(cell_of(&[2049.0, 2051.0, 65520.0], "F16"), [0, 0x68, 2, 0x68, 0, 0x7C]);
    assert_eq!(cell_of(&[257.0, 259.0, -f32::NAN], "BF16"), [0x80, 0x43, 0x82, 0x43, 0xC0, 0x7F]);
}

#[test]
fn rows_are_scattered_over_cells_of_their_own_and_come_back_in_order() {
    let rows: Vec<f32> = (0..150).map(|n| n as f32).collect();
    let found = parts(1, &rows, "kv_cache=to=F32");
    assert!(found[1].iter().copied().eq((0..150).map(f64::from)));
    let bytes: Vec<u8> = found[0].iter().map(|&byte| byte as u8).collect();
    let mut written: Vec<f32> = pod_collect_to_vec(&bytes);
    written.retain(|value| value.to_bits() != 0xA5A5_A5A5);
    assert_ne!(written, rows);
    written.sort_by(f32::total_cmp);
    assert_eq!(written, rows);
}

#[test]
fn a_state_that_never_fades_recalls_the_last_value_of_each_key() {
    let token = |query: [f32; 2], key: [f32; 2], value: [f32; 2]| {
        [query.map(|x| x * 50.0), key.map(|x| x * 50.0), value, [-99.0, 99.0]].concat()
    };
    let (x, y) = ([1.0, 0.0], [0.0, 1.0]);
    let tokens = [token(y, x, [2.0, 3.0]), token(x, y, [5.0, 7.0]), token(x, x, [-1.0, 4.0])];
    let found = parts(8, &tokens.concat(), "delta_net=heads=1");
    assert_near(&found[0], &[0.0, 0.0, 2.0, 3.0, -1.0, 4.0].map(|x| x / 2f64.sqrt()));
    assert_near(&found[1], &[-1.0, 4.0, 5.0, 7.0]);
}

/// With no state at all: each token's write, seen through the later tokens' `α(I − βkkᵀ)`.
#[test]
fn the_delta_rule_equals_its_unrolled_sum() {
    let (size, context, length) = (5, 12, 2 * 17);
    let tokens = scattered(20 * length);
    let of = |token: usize, head: usize| {
        let own: Vec<f64> =
            tokens[token * length + 17 * head..][..17].iter().map(|&x| x.into()).collect();
        let unit = |x: &[f64]| Vec::from_iter(x.iter().map(|y| y / (dot(x, x) + 1e-6).sqrt()));
        let (alpha, beta) = ((-own[15].exp().ln_1p()).exp(), 1.0 / (1.0 + (-own[16]).exp()));
        (unit(&own[..5]), unit(&own[5..10]), own[10..15].to_vec(), alpha, beta)
    };
    let mut expected = Vec::new();
    for (token, head) in (0..20).flat_map(|token| [(token, 0), (token, 1)]) {
        let (mut probe, mut out) = (of(token, head).0, vec![0.0; size]);
        for earlier in (token / context * context..=token).rev() {
            let (_, key, value, alpha, beta) = of(earlier, head);
            let taken = beta * dot(&key, &probe);
            for at in 0..size {
                out[at] += taken * value[at] / (size as f64).sqrt();
                probe[at] = alpha * (probe[at] - taken * key[at]);
            }
        }
        expected.extend(out);
    }
    let found = parts(length, &tokens, "delta_net=context=12");
    assert_near(&found[0], &expected);
    assert_eq!(found[1].len(), 2 * 2 * size * size);
}

#[test]
fn the_sampler_cuts_by_k_then_by_p_and_only_then_cools() {
    let logits = [2.0, 1.0, 4.0, 2.0, 8.0, 2.0].map(f32::ln);
    let sampled = |options: &str| parts(6, &logits, &format!("sampler={options}"));
    // Of the top four, 8 and 4 have three quarters. Of all six, or cooled, they would not.
    let found = sampled("k=4:p=0.74:temperature=0.5");
    assert_eq!(found[0], [4.0, 2.0, 0.0, 3.0]);
    assert_near(&found[2], &[0.8, 0.2, 0.0, 0.0]);
    assert_near(&sampled("k=4:p=0.76:temperature=1")[2], &[4.0 / 7.0, 2.0 / 7.0, 1.0 / 7.0, 0.0]);
    let greedy = sampled("k=99:p=1:temperature=0");
    assert_eq!((&greedy[1][..], &greedy[2][..]), (&[4.0][..], &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0][..]));
}

#[test]
fn the_sampler_settles_ties_by_index_and_stops_on_reaching_p() {
    let found = parts(5, &[-0.0, -1.0, 0.0, -0.0, 0.0], "sampler=k=4:p=0.5");
    assert_eq!(
        (&found[0][..], &found[2][..]),
        (&[0.0, 2.0, 3.0, 4.0][..], &[0.5, 0.5, 0.0, 0.0][..])
    );
    // A `p` of 1 keeps a candidate that adds nothing to the sum.
    assert!(parts(2, &[0.0, -30.0], "sampler=p=1")[2][1] > 0.0);
    assert!(parts(3, &[1.0, 2.0, f32::NAN], "sampler=k=1")[2][0].is_nan());
}

#[test]
fn tokens_are_drawn_as_often_as_their_weights_say() {
    let rows = [3.0, 0.1, 6.0, 1.0].map(f32::ln).repeat(4000);
    let drawn =
        |seed| parts(4, &rows, &format!("sampler=k=3:p=1:temperature=1:seed={seed}")).remove(1);
    let tokens = drawn(0);
    for (id, share) in [(0.0, 0.3), (2.0, 0.6), (3.0, 0.1)] {
        let count = tokens.iter().filter(|&&token| token == id).count();
        approx::assert_abs_diff_eq!(count as f64 / 4000.0, share, epsilon = 0.025);
    }
    assert_eq!(HashSet::<u64>::from_iter(tokens.iter().map(|&id| id as u64)).len(), 3);
    assert_ne!(tokens, drawn(1));
}

#[test]
fn the_samplers_bounds_open_only_where_rounding_could_decide() {
    let sample = Sample::of(&[floats("x", 4, &[0.0; 4])]);
    let bounds = |feature| {
        let weights = sample.outputs("reference", &[feature]).into_values().last().unwrap();
        weights.bounds.unwrap()
    };
    assert!(bounds("sampler=p=0.5")[2] > 0.33);
    assert!(bounds("sampler=p=0.49").iter().all(|&bound| bound < 1e-6));
}
