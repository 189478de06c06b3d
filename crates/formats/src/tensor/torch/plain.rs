//! Python's own numbers and text, as tensors and as parts of names.

use std::sync::Arc;

use super::pickle::{Id, Object, Pickle};
use crate::tensor::{Element, Shared, Tensor};

/// Numbers in the first type that holds them all exactly, if they are numbers and there is one.
pub(super) fn numbers(pickle: &Pickle, name: &str, ids: &[Id], shape: &[u64]) -> Option<Tensor> {
    fn packed<const SIZE: usize>(all: impl Iterator<Item = Option<[u8; SIZE]>>) -> Option<Vec<u8>> {
        all.collect::<Option<Vec<_>>>().map(Vec::into_flattened)
    }
    let all = || ids.iter().map(|&id| pickle.get(id));
    let integers = || all().map(|it| if let Object::Int(whole) = *it { Some(whole) } else { None });
    let floats = || {
        all().map(|number| match *number {
            Object::Float(value) => Some(value),
            Object::Int(whole) => (whole.unsigned_abs() <= 1 << 53).then_some(whole as f64),
            _ => None,
        })
    };
    // `loss.item()` widens an f32, whose steps are what a limit in ULP means.
    let narrow = |wide: f64| Some(wide as f32).filter(|&it| f64::from(it) == wide || it.is_nan());
    let packed_as = |element| match element {
        Element::I64 => packed(integers().map(|it| Some(i64::try_from(it?).ok()?.to_le_bytes()))),
        Element::U64 => packed(integers().map(|it| Some(u64::try_from(it?).ok()?.to_le_bytes()))),
        Element::F32 => packed(floats().map(|it| Some(narrow(it?)?.to_le_bytes()))),
        _ => packed(floats().map(|it| Some(it?.to_le_bytes()))),
    };
    [Element::I64, Element::U64, Element::F32, Element::F64].into_iter().find_map(|element| {
        Some(Tensor::in_memory(name, shape.into(), element, Arc::new(packed_as(element)?)))
    })
}

/// Text and bytes, which are compared exactly.
pub(super) fn bytes(name: &str, bytes: Shared) -> Tensor {
    let shape = vec![(*bytes).as_ref().len() as u64];
    Tensor { is_text: true, ..Tensor::in_memory(name, shape, Element::U8, bytes) }
}

/// A key as a part of a name: `(0, "k")` is `0.k`. `room` counts the objects that it may still use.
pub(super) fn key(pickle: &Pickle, id: Id, room: &mut usize) -> Option<String> {
    *room = room.checked_sub(1)?;
    Some(match pickle.get(id) {
        Object::None => "None".into(),
        Object::Int(number) => number.to_string(),
        Object::Float(number) => number.to_string(),
        // What is cut off here is past the limit of a name.
        Object::Text(_) | Object::Global(_) => format!("{:.1024}", pickle.text(id)?),
        Object::Sequence(items) => {
            let parts = items.iter().map(|&item| key(pickle, item, room));
            parts.collect::<Option<Vec<_>>>()?.join(".")
        }
        _ => return None,
    })
}
