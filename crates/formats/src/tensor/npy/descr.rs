//! The type of an array's items: a number, a word, a time, or a record of such fields.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::tensor::{Element, Small};

/// An array of records in a record gives a tensor for each of their fields.
const MOST_FIELDS: usize = 1 << 16;

/// A part of each item that has one plain type.
pub struct Field {
    /// What its tensor's name ends with.
    pub suffix: String,
    /// In bytes, from the start of the item.
    pub offset: u64,
    /// The axes that follow those of the array.
    pub shape: Vec<u64>,
    pub element: Element,
    pub is_complex: bool,
    pub is_text: bool,
    pub big_endian: bool,
}

/// An item's fields, and its size in bytes.
pub fn fields(descr: &Value) -> Result<(Vec<Field>, u64)> {
    let Value::Array(entries) = descr else {
        let field = plain(descr.as_str().context("its header has no valid type")?)?;
        let size = field.size();
        return Ok((vec![field], size));
    };
    let (mut all, mut size) = (Vec::new(), 0u64);
    for entry in entries {
        // A field with a title has that before its name.
        let name = entry[0].as_str().or(entry[0][1].as_str()).context("a field has no name")?;
        let padding = entry[1].as_str().and_then(|code| code.strip_prefix("|V")?.parse().ok());
        if let Some(padding) = padding.filter(|_| name.is_empty()) {
            size = size.saturating_add(padding);
            continue;
        }
        let (inner, each) = fields(&entry[1]).with_context(|| format!("field {name:.60}"))?;
        let axes: Vec<u64> = match entry.get(2) {
            Some(axes) => serde_json::from_value(axes.clone()).context("a field has no shape")?,
            None => Vec::new(),
        };
        let count = axes.iter().copied().fold(1, u64::saturating_mul);
        let has_records = entry[1].is_array() && !axes.is_empty();
        let (copies, axes) = if has_records { (count, Vec::new()) } else { (1, axes) };
        for copy in (0..copies).take_while(|_| !inner.is_empty()) {
            ensure!(all.len() < MOST_FIELDS, "it has more than {MOST_FIELDS} fields");
            let name = if has_records { format!("{name}.{copy}") } else { name.into() };
            all.extend(inner.iter().map(|field| Field {
                suffix: format!(".{name}{}", field.suffix),
                offset: size.saturating_add(copy.saturating_mul(each)).saturating_add(field.offset),
                shape: [&axes[..], &field.shape].concat(),
                ..*field
            }));
        }
        size = size.saturating_add(count.saturating_mul(each));
    }
    Ok((all, size))
}

impl Field {
    pub fn size(&self) -> u64 {
        let each = (self.element.size() as u64) << u8::from(self.is_complex);
        self.shape.iter().copied().fold(each, u64::saturating_mul)
    }
}

fn plain(descr: &str) -> Result<Field> {
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let of = |element| Field {
        suffix: String::new(),
        offset: 0,
        shape: Vec::new(),
        element,
        is_complex: false,
        is_text: false,
        big_endian: descr.starts_with('>'),
    };
    let text = |element, length: &str| {
        Some(Field { shape: vec![length.parse().ok()?], is_text: true, ..of(element) })
    };
    let field = match code.split_at_checked(1).unwrap_or_default() {
        ("c", "8") => Some(Field { is_complex: true, ..of(Element::F32) }),
        ("c", "16") => Some(Field { is_complex: true, ..of(Element::F64) }),
        ("S", length) => text(Element::U8, length),
        ("U", length) => text(Element::U32, length),
        // Equal counts of two units are not equal times, so the unit is a part of the name.
        ("M" | "m", rest) => {
            rest.strip_prefix('8').map(|unit| Field { suffix: unit.into(), ..of(Element::I64) })
        }
        _ => Element::all().find(|&it| type_code(it) == Some(code)).map(of),
    };
    field.with_context(|| format!("its type {descr:.40} is not read; {}", advice(code)))
}

pub fn type_code(element: Element) -> Option<&'static str> {
    Some(match element {
        // Of the types that ml_dtypes adds, only this one has a code of its own.
        Element::Small(Small::E5m2) => "f1",
        Element::Small(_) | Element::Bf16 => return None,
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
        _ => "only numbers, booleans, text and times are",
    }
}
