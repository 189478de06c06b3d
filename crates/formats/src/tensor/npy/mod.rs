//! NumPy's format for arrays. The crate `npyz` would panic on a shape that overflows.

mod descr;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use self::descr::{Field, type_code};
use super::view::{packed, row_major};
use super::{Element, NAMELESS, Place, Tensor, check_size};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: u32 = 1 << 16;
const CUT: &str = "it is cut short inside its header";

/// Arrays that were saved to one file in turn are named by their places, from 0.
pub(super) fn open(path: &Path, size: u64) -> Result<Vec<Tensor>> {
    let (mut input, mut arrays, mut at) = (BufReader::new(File::open(path)?), Vec::new(), 0);
    while at < size {
        input.seek(SeekFrom::Start(at))?;
        let array = Array::read(&mut input, at).with_context(|| match at {
            0 => "its header cannot be read".into(),
            _ => format!("{} bytes follow the values described", size - at),
        })?;
        at = array.end;
        arrays.push(array);
    }
    check_size(at, size)?;
    let name = |place: usize| if arrays.len() == 1 { NAMELESS.into() } else { place.to_string() };
    Ok(arrays.iter().enumerate().flat_map(|(place, it)| it.tensors(&name(place), path)).collect())
}

/// What a header says. Offsets are from the start of the file.
pub(super) struct Array {
    shape: Vec<u64>,
    is_column_major: bool,
    fields: Vec<Field>,
    item_size: u64,
    start: u64,
    pub end: u64,
}

impl Array {
    /// `input` is at the header, which is `at` bytes into the file.
    pub fn read(mut input: impl Read, at: u64) -> Result<Self> {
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
        let header = literal(&String::from_utf8_lossy(&header)).context("it is no dictionary")?;

        let (fields, item_size) = descr::fields(&header["descr"])?;
        ensure!(!fields.is_empty(), "its records have no field");
        let shape: Vec<u64> = serde_json::from_value(header["shape"].clone())
            .ok()
            .context("its header has no valid shape")?;
        let is_column_major =
            header["fortran_order"].as_bool().context("its header has no fortran_order")?;
        let start = at + (start.len() + length_bytes) as u64 + u64::from(length);
        let end = (shape.iter().copied().fold(item_size, u64::saturating_mul).checked_add(start))
            .with_context(|| format!("the shape {shape:?} is too large for any file"))?;
        Ok(Self { shape, is_column_major, fields, item_size, start, end })
    }

    /// One for each field.
    pub fn tensors(&self, name: &str, path: &Path) -> Vec<Tensor> {
        let of_field = |field: &Field| {
            let name = match field.suffix.strip_prefix('.') {
                Some(own) if name == NAMELESS => own.into(),
                _ => format!("{name}{}", field.suffix),
            };
            let tensor = match field.size() == self.item_size {
                true => self.of_whole_items(field, path),
                false => self.gathered(field, path),
            };
            Tensor { name, is_text: field.is_text, ..tensor.in_parts(field.is_complex) }
        };
        self.fields.iter().map(of_field).collect()
    }

    /// Of the array's own axes, where an item is `size` steps.
    fn strides(&self, size: u64) -> Vec<u64> {
        let all =
            if self.is_column_major { packed(self.shape.iter()) } else { row_major(&self.shape) };
        all.into_iter().map(|stride| stride.saturating_mul(size)).collect()
    }

    fn of_whole_items(&self, field: &Field, path: &Path) -> Tensor {
        let shape = [&self.shape[..], &field.shape].concat();
        let mut tensor = Tensor::stored_at("", shape, field.element, path, self.start);
        tensor.layout.big_endian = field.big_endian;
        let each = field.shape.iter().copied().fold(1, u64::saturating_mul);
        tensor.with_strides(&[self.strides(each), row_major(&field.shape)].concat())
    }

    /// A record need not be a whole number of a field's elements, so the field's bytes are copied.
    fn gathered(&self, field: &Field, path: &Path) -> Tensor {
        let (shape, start) = ([&self.shape[..], &[field.size()]].concat(), self.start);
        let bytes = Tensor::stored_at("", shape, Element::U8, path, start + field.offset)
            .with_strides(&[self.strides(self.item_size), vec![1]].concat());
        let Field { element, is_complex, big_endian, .. } = *field;
        let shape = [&self.shape[..], &field.shape].concat();
        let copy = move |to: &Path| {
            bytes.write_values(&mut File::create(to)?)?;
            let count = (bytes.len() / element.size() as u64) >> u8::from(is_complex);
            let mut tensor = Tensor::stored_at("", vec![count], element, to, 0);
            tensor.layout.big_endian = big_endian;
            Ok(tensor.in_parts(is_complex))
        };
        Tensor::new("", shape, element, Place::deferred(copy))
    }
}

/// Reads Python's notation, in which Python 2 wrote `3L`, by respelling it as JSON.
fn literal(text: &str) -> Option<Value> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"u?(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")|,\s*[)\]}]|[()L]|True|False"#)
            .expect("the pattern is valid")
    });
    let respelt = |token: &Captures<'_>| match token.get(1).or(token.get(2)) {
        Some(word) => Value::from(word.as_str()).to_string(),
        None => match token[0].trim_start_matches(',').trim_start() {
            "(" => "[".into(),
            ")" => "]".into(),
            "L" => String::new(),
            other => other.to_lowercase(),
        },
    };
    serde_json::from_str(&TOKEN.replace_all(text, respelt)).ok()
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
