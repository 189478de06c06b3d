//! Every backend gives the bits of `scalar`, and those lie within the f64 reference's bound.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use ulpgate_formats::gguf::Model;

use crate::common::reference_data;
use crate::*;

const HOST: &[&str] = &["cpu", "cpu --cpumask 16 --threads 3", "cpu --cpumask 255 --threads 1"];

const PRODUCTS: &[&str] = &["dequant", "matvec", "matvec=columns=7:seed=3"];
const QUANTISERS: &[&str] = &["quantize=to=Q8_0", "quantize=to=Q8_1", "quantize=to=Q8_K"];
const ON_ROWS: &[&str] = &[
    "router=k=10",
    "combine=k=10",
    "rms_norm",
    "silu",
    "softmax",
    "rope",
    "rope=neox=true:base=1e6:position=131000",
];
const CACHES: &[&str] = &[
    "kv_cache=to=F32",
    "kv_cache=to=F16",
    "kv_cache=to=BF16",
    "kv_cache=to=Q8_0",
    "kv_cache=to=Q4_0",
    "kv_cache=to=Q4_1",
    "kv_cache=to=Q5_0",
    "kv_cache=to=Q5_1",
    "attention=cache=Q8_0:window=20",
];
const SAMPLERS: &[&str] =
    &["sampler", "sampler=k=100:p=1:temperature=7:seed=1", "sampler=k=3:temperature=0"];
const SEQUENCES: &[&str] = &[
    "attention",
    "attention=heads=3:kv_heads=1:causal=false:context=50:cache=F16",
    "attention=heads=2:kv_heads=2:window=37:sequences=3",
    "delta_net",
    "delta_net=heads=1:context=50",
    "kv_cache",
];
const EXPERTS: &[&str] = &["experts=groups=1:tokens=3", "experts=groups=20", "experts=groups=72"];

fn suite() -> [(Sample, Vec<&'static str>); 5] {
    [
        ("types", PRODUCTS.to_vec()),
        ("activations", [QUANTISERS, ON_ROWS, CACHES, SAMPLERS, &["delta_net=heads=5"]].concat()),
        ("ragged", [ON_ROWS, SAMPLERS].concat()),
        ("tokens", SEQUENCES.to_vec()),
        ("experts", EXPERTS.to_vec()),
    ]
    .map(|(name, features)| (Sample::of(&recipe(name)), features))
}

/// Any bytes at all: subnormal, infinite and NaN scales and values among them.
fn noise() -> [(Sample, Vec<&'static str>); 2] {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(9);
    let mut tensor = |kind: TensorType, length: usize, rows: usize| {
        let mut data = vec![0; kind.bytes_of(length * rows)];
        random.fill_bytes(&mut data);
        stored(&kind.to_string(), kind, &[length as u64, rows as u64], &data)
    };
    let weights: Vec<_> = TensorType::ALL.iter().map(|&kind| tensor(kind, 256, 203)).collect();
    let mut rows = vec![tensor(TensorType::F32, 256, 40), tensor(TensorType::F16, 256, 40)];
    // Blocks in which the order of equal values decides a sign, and the edges of f16.
    let edges = [0.0, -0.0, 1.0, -1.0, 65519.0, 65520.0, 6.1e-5, 3e-8, f32::INFINITY, f32::NAN];
    let edge = |at: usize| edges[random.next_u32() as usize % (2 + at / 256 % 9)];
    rows.push(floats("edges", 256, &Vec::from_iter((0..256 * 18).map(edge))));
    let on_rows = [QUANTISERS, ON_ROWS, CACHES, SAMPLERS, SEQUENCES].concat();
    [(Sample::of(&weights), PRODUCTS.to_vec()), (Sample::of(&rows), on_rows)]
}

fn match_scalar(backends: &[&str]) {
    for (sample, features) in suite().into_iter().chain(noise()) {
        let scalar = sample.outputs("run --backend scalar", &features);
        for backend in backends {
            let other = sample.outputs(&format!("run --backend {backend}"), &features);
            assert!(scalar.keys().eq(other.keys()));
            for (key, output) in &scalar {
                assert_same_bits(&output.values, &other[key].values, (backend, key));
            }
        }
    }
}

#[test]
fn cpu_matches_scalar_at_every_level() {
    match_scalar(HOST);
}

#[test]
#[ignore = "needs DPC++"]
fn sycl_matches_scalar() {
    match_scalar(&["sycl"]);
}

#[test]
fn results_are_within_the_bounds_and_a_wrong_one_would_not_be() {
    for (sample, features) in suite() {
        let reference = sample.outputs("reference", &features);
        for (key, output) in sample.outputs("run --backend scalar", &features) {
            let (exact, bounds) =
                (&reference[&key].values, reference[&key].bounds.as_ref().unwrap());
            let (mut error, mut size) = (0.0, 0.0);
            for (at, value) in output.values.iter().enumerate() {
                let off = (value - exact[at]).abs();
                assert!(
                    off <= bounds[at],
                    "{key:?}[{at}]: {value} for {} ± {}",
                    exact[at],
                    bounds[at]
                );
                (error, size) = (error + off, size + exact[at].abs());
            }
            // Strata's limit for a mat-vec, which the other operations meet as well. An expert's
            // number is no quantity: it is exact above, or one of a tie.
            assert!(
                key[2] == "ids" || error <= 1e-5 * size && size > 0.0,
                "{key:?}: {error} of {size}"
            );
            let telling =
                exact.iter().zip(bounds).filter(|(value, bound)| value.abs() > 10.0 * *bound);
            assert!(telling.count() > 0, "{key:?}: no bound would catch an error of a tenth");
        }
    }
}

fn experts_agree_however_they_run(backend: &str) {
    let sample = Sample::of(&recipe("experts"));
    let outputs = |backend: &str, way: &str| {
        let features: Vec<_> = EXPERTS.iter().map(|feature| format!("{feature}{way}")).collect();
        let features: Vec<_> = features.iter().map(String::as_str).collect();
        sample.outputs(&format!("run --threads 8 --backend {backend}"), &features)
    };
    let plain = outputs("scalar", "");
    assert_eq!(plain.len(), 3 * 3 * 2);
    for way in [":kernel=tiled", ":streamed=true", ":kernel=tiled:streamed=true"] {
        for ((key, output), other) in plain.iter().zip(outputs(backend, way).values()) {
            assert_same_bits(&output.values, &other.values, (way, key));
        }
    }
}

#[test]
fn tiled_and_streamed_experts_match_on_the_host() {
    experts_agree_however_they_run("scalar");
    experts_agree_however_they_run("cpu");
}

#[test]
#[ignore = "needs DPC++"]
fn tiled_and_streamed_experts_match_on_sycl() {
    experts_agree_however_they_run("sycl");
}

fn decodes_as_ggml(backends: &[&str]) {
    let (data, folder) = (reference_data().join("gguf"), tempfile::tempdir().unwrap());
    let (out, mut checked) = (folder.path().join("out.npy"), 0);
    for file in ["weights.gguf", "q2_0.gguf"].map(|name| data.join(name)) {
        for tensor in Model::open(&file).unwrap().tensors() {
            let expected = data.join(format!("expected/{}.npy", tensor.name));
            for backend in backends {
                let words = format!("dequant --backend {backend} --tensor {}", tensor.name);
                run(engine(&words).arg("--file").arg(&file).arg("-o").arg(&out)).exits(0);
                assert_same_bits(&read_npy(&expected), &read_npy(&out), words);
                let shape = |path: &Path| tensor::open(path).unwrap().remove(0).shape;
                assert_eq!(shape(&expected), shape(&out));
            }
            checked += 1;
        }
    }
    assert_eq!(checked, fs::read_dir(data.join("expected")).unwrap().count());
}

#[test]
#[ignore = "needs the reference data"]
fn reference_data_the_host_decodes_every_type_as_ggml_does() {
    decodes_as_ggml(&[&["scalar"], HOST].concat());
}

#[test]
#[ignore = "needs DPC++ and the reference data"]
fn reference_data_sycl_decodes_every_type_as_ggml_does() {
    decodes_as_ggml(&["sycl"]);
}
