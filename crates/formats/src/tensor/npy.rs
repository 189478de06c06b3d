//! NumPy's format for one array. The header's text is read here rather than by `npyz`, whose
//! unchecked arithmetic panics on a shape that overflows.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::view::packed;
use super::{Element, NAMELESS, Tensor, check_size};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: u32 = 1 << 16;
const CUT: &str = "it is cut short inside its header";

static DESCR: LazyLock<Regex> = LazyLock::new(|| field("descr", r#"['"]([<>|=]?[!-&(-~]+?)['"]"#));
static ORDER: LazyLock<Regex> = LazyLock::new(|| field("fortran_order", "(True|False)"));
static SHAPE: LazyLock<Regex> = LazyLock::new(|| field("shape", r"\(([0-9L, ]*)\)"));

fn field(key: &str, value: &str) -> Regex {
    Regex::new(&format!(r#"['"]{key}['"] *: *{value}"#)).expect("the pattern is valid")
}

pub(super) fn open(path: &Path, size: u64) -> Result<Tensor> {
    describe(NAMELESS, File::open(path)?, size, path)
}

/// Reads the header of an array that takes `size` bytes with it, at the start of `path`.
pub(super) fn describe(name: &str, mut input: impl Read, size: u64, path: &Path) -> Result<Tensor> {
    let mut start = [0; 8];
    input.read_exact(&mut start).context(CUT)?;
    ensure!(start.starts_with(MAGIC), "it is not an npy array");
    let version = start[6];
    ensure!((1..=3).contains(&version), "npy version {version} is unknown; 1 to 3 are read");
    let length_bytes = if version == 1 { 2 } else { 4 };
    let mut length = [0; 4];
    input.read_exact(&mut length[..length_bytes]).context(CUT)?;
    let length = u32::from_le_bytes(length);
    ensure!(length <= LONGEST_HEADER, "its header is past the limit of {LONGEST_HEADER} bytes");
    let mut header = vec![0; length as usize];
    input.read_exact(&mut header).context(CUT)?;
    let header = String::from_utf8_lossy(&header);

    let find = |pattern: &Regex| Some(pattern.captures(&header)?.get(1)?.as_str());
    let descr = find(&DESCR).context("its type is structured or missing; save plain numbers")?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let of_parts = [("c8", "f4"), ("c16", "f8")].into_iter().find(|&(whole, _)| whole == code);
    let plain = of_parts.map_or(code, |(_, part)| part);
    let element = (Element::ALL.into_iter().find(|&element| type_code(element) == Some(plain)))
        .with_context(|| format!("its type {descr} is not read; {}", advice(code)))?;
    // Python 2 wrote `3L`.
    let shape = (find(&SHAPE).context("its header has no valid shape")?.split(','))
        .map(|axis| axis.trim().trim_end_matches('L'))
        .filter(|axis| !axis.is_empty())
        .map(|axis| axis.parse().with_context(|| format!("its shape has an axis of {axis}")))
        .collect::<Result<Vec<u64>>>()?;
    let offset = (start.len() + length_bytes) as u64 + u64::from(length);
    let column_major = packed(shape.iter());
    let mut tensor = Tensor::stored_at(name, shape, element, path, offset);
    tensor.layout.big_endian = descr.starts_with('>');
    if find(&ORDER).context("its header has no fortran_order")? == "True" {
        tensor = tensor.with_strides(&column_major);
    }
    let tensor = tensor.in_parts(of_parts.is_some());
    check_size(tensor.end()?, size)?;
    Ok(tensor)
}

fn type_code(element: Element) -> Option<&'static str> {
    Some(match element {
        Element::E4m3 | Element::Bf16 => return None,
        // Of the types that ml_dtypes adds, only this one has a code of its own.
        Element::E5m2 => "f1",
        Element::F16 => "f2",
        Element::F32 => "f4",
        Element::F64 => "f8",
        Element::I8 => "i1",
        Element::I16 => "i2",
        Element::I32 => "i4",
        Element::I64 => "i8",
        Element::U8 => "u1",
        Element::U16 => "u2",
        Element::U32 => "u4",
        Element::U64 => "u8",
        Element::Bool => "b1",
    })
}

fn advice(code: &str) -> &'static str {
    match code.chars().next() {
        Some('f' | 'c') => "a long double differs between platforms, so save it as float64",
        Some('V') => {
            "npy does not say whether that is bfloat16 or an FP8, so save it as safetensors or float32"
        }
        Some('O') => "it holds pickled objects, not numbers",
        _ => "only floats, complex numbers, integers and booleans are",
    }
}

/// Writes the header for little-endian values in row-major order, which the caller then appends.
pub fn write_npy_header(out: &mut dyn Write, element: Element, shape: &[u64]) -> Result<()> {
    let code = type_code(element).with_context(|| format!("npy has no type for {element}"))?;
    let order = if element.size() == 1 { '|' } else { '<' };
    let axes = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({axes}{comma}), }}");
    // The values start at a multiple of 64 bytes, after a newline.
    let before_text = MAGIC.len() + 4;
    let padded = (before_text + text.len() + 1).next_multiple_of(64) - before_text - 1;
    let length = u16::try_from(padded + 1).context("the shape has too many axes for npy")?;
    out.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes()].concat())?;
    Ok(writeln!(out, "{text:padded$}")?)
}
