//! Small nodes of our own making, for every twin.

mod products;

use half::f16;
use ulpgate_formats::gguf::TensorType::{self, F16, F32, I32};

use super::{KNOWN, Refusal, judge};
use crate::graph::fit::Fit;
use crate::graph::fragment::{Fragment, Op, Shape, Tensor, packed_strides};
use crate::{Device, DeviceKind};

const NODES: &str = include_str!("nodes.txt");

fn device(backend: &str, kind: DeviceKind) -> Device {
    Device { backend: backend.into(), kind, ..Device::default() }
}

fn tensor(kind: TensorType, shape: Shape, values: &[f32]) -> Tensor {
    let bytes = |&value: &f32| match kind {
        F16 => f16::from_f32(value).to_le_bytes().to_vec(),
        I32 => (value as i32).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    };
    let (strides, data) = (packed_strides(kind, shape), values.iter().flat_map(bytes));
    Tensor {
        type_id: kind.id(),
        shape,
        strides,
        data: Vec::from_iter(data).into(),
        ..Tensor::default()
    }
}

/// A line of `nodes.txt`.
#[derive(Clone)]
struct Small {
    op: Op,
    /// The sources, and then the result.
    tensors: Vec<Option<(TensorType, Shape, Vec<f32>)>>,
}

impl Small {
    fn all() -> impl Iterator<Item = Self> {
        NODES.lines().filter(|line| !line.starts_with('#')).map(Self::parse)
    }

    fn parse(line: &str) -> Self {
        let mut fields = line.split('|').map(|field| field.split_whitespace());
        let mut words = fields.next().unwrap();
        let name = words.next().unwrap();
        let (family, name) = name.split_once('/').unwrap_or((name, name));
        let param = |word: &str| {
            word.parse().unwrap_or_else(|_| word.parse::<f32>().unwrap().to_bits() as i32)
        };
        let mut params: Vec<_> = words.map(param).collect();
        params.resize(16, 0);
        let tensor = |(slot, mut words): (usize, std::str::SplitWhitespace<'_>)| {
            let first = words.next()?;
            let (kind, sizes) = first
                .split_once(':')
                .map_or((F32, first), |(kind, sizes)| (kind.parse().unwrap(), sizes));
            let mut sizes = sizes.split('x').map(|size| size.parse().unwrap());
            let shape: Shape = std::array::from_fn(|_| sizes.next().unwrap_or(1));
            let stated: Vec<f32> = words.map(|word| word.parse().unwrap()).collect();
            let drawn = (0..shape.iter().product())
                .map(|at: usize| ((7 * at + 5 * slot + 3) % 19) as f32 / 8.0 - 1.0625);
            Some((kind, shape, if stated.is_empty() { drawn.collect() } else { stated }))
        };
        let op = Op { family: family.into(), name: name.into(), params, sources: Vec::new() };
        Self { op, tensors: fields.enumerate().map(tensor).collect() }
    }

    fn nodes(&self) -> Fragment {
        let (mut nodes, mut op) = (Fragment::default(), self.op.clone());
        for given in &self.tensors {
            op.sources.push(given.as_ref().map(|_| nodes.tensors.len()));
            nodes
                .tensors
                .extend(given.as_ref().map(|(kind, shape, values)| tensor(*kind, *shape, values)));
        }
        op.sources.pop();
        let result = nodes.tensors.last_mut().unwrap();
        result.views = (op.name == "SET_ROWS").then_some(2);
        result.op = Some(op);
        nodes
    }

    fn judge(&self) -> anyhow::Result<Fit> {
        let nodes = self.nodes();
        judge(&nodes, &nodes.result().data, &device("CPU", DeviceKind::Cpu), None)
    }

    fn refusal(&self) -> String {
        self.judge().map(drop).expect_err(&self.op.name).downcast::<Refusal>().unwrap().0
    }
}

fn named(name: &str) -> Small {
    Small::all()
        .find(|small| small.op.name == name)
        .unwrap_or_else(|| panic!("nodes.txt lacks {name}"))
}

#[test]
fn every_twin_passes_what_ggml_gave_and_fails_each_wrong_value() {
    for small in Small::all() {
        let (name, fit) = (&small.op.name, small.judge().unwrap());
        let (kind, _, values) = small.tensors.last().unwrap().as_ref().unwrap();
        assert!(!fit.fails() && fit.compared > 0 && fit.unverified == 0, "{name}: {fit:?}");
        for (at, &value) in values.iter().enumerate() {
            let mut wrong = small.clone();
            wrong.tensors.last_mut().unwrap().as_mut().unwrap().2[at] = match kind {
                I32 => value + 1.0,
                _ if value.is_finite() => value + 0.02 * (value.abs() + 1.0),
                _ => 0.0,
            };
            assert!(wrong.judge().unwrap().fails(), "{name} at {at}");
        }
    }
}

#[test]
fn every_twin_refuses_a_parameter_a_source_and_a_type_that_it_does_not_know() {
    for &(names, parameters, sources, _) in KNOWN {
        for small in names.split(' ').map(named) {
            let mut strange = small.clone();
            strange.op.params.resize(17, 0);
            strange.op.params[parameters] = 1;
            assert_eq!(strange.refusal(), format!("no f64 twin knows its parameter {parameters}"));

            let mut strange = small.clone();
            let result = strange.tensors.pop().unwrap();
            strange.tensors.resize(sources, None);
            strange.tensors.extend([result.clone(), result]);
            assert_eq!(strange.refusal(), format!("no f64 twin knows its source {sources}"));

            let mut nodes = small.nodes();
            nodes.tensors[0].type_id = 999;
            let error = judge(&nodes, &nodes.result().data, &Device::default(), None).unwrap_err();
            assert_eq!(error.downcast::<Refusal>().unwrap().0, "no f64 twin knows type_999");
        }
    }
}

#[test]
fn a_twin_refuses_a_precision_a_mode_or_an_index_that_it_does_not_know() {
    let parameters = [
        ("MUL_MAT", [0, 30]),
        ("MUL_MAT", [1, 2]),
        ("MUL_MAT", [3, 40]),
        ("MUL_MAT_ID", [0, 5]),
        ("FLASH_ATTN_EXT", [3, 30]),
        ("ROPE", [2, 24]),
        ("ROPE", [3, 2]),
        ("GATED_DELTA_NET", [0, 2]),
        ("SSM_SCAN", [0, 2]),
        ("POOL_1D", [0, 2]),
        ("TRI", [0, 4]),
        ("CONCAT", [0, 4]),
        ("ARGSORT", [0, 2]),
        ("SWIGLU", [1, 2]),
        ("DSV4_HC_PRE", [1, 2]),
        ("IM2COL", [6, 2]),
        ("CONV_TRANSPOSE_1D", [1, 1]),
    ];
    for (name, [index, value]) in parameters {
        let mut strange = named(name);
        strange.op.params[index as usize] = value;
        assert_eq!(
            strange.refusal(),
            format!("no f64 twin knows {value} as its parameter {index}")
        );
    }
    for (name, slot) in
        [("GET_ROWS", 1), ("SET_ROWS", 1), ("ADD_ID", 2), ("MUL_MAT_ID", 2), ("SSM_SCAN", 6)]
    {
        for index in [-2.0, 99.0] {
            let mut strange = named(name);
            strange.tensors[slot].as_mut().unwrap().2[0] = index;
            assert!(strange.refusal().contains(&format!("the index {index} into")), "{name}");
        }
    }
    let mut strange = named("ADD");
    strange.op.name = "NEW".into();
    assert_eq!(strange.refusal(), "no f64 twin knows this op");
}

#[test]
fn a_masked_cell_may_weigh_what_a_clamped_exponent_gives_and_no_more() {
    for (weight, fails) in [((-80f32).exp(), false), (1e-30, true)] {
        let mut small = named("SOFT_MAX");
        small.tensors.last_mut().unwrap().as_mut().unwrap().2[2] = weight;
        assert_eq!(small.judge().unwrap().fails(), fails);
    }
}
