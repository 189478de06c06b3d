//! Proposes the pairing rules that would mend a mismatch of names or shapes.

mod metrics;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::tensor::{NAMELESS, Tensor, Values};

use crate::config::tolerances::Subject;

/// Each rule stands for a tensor in every layer, so a few go a long way.
const MOST_RULES: usize = 4;
/// A counterpart is chosen by reading the start of each of so many.
const MOST_COUNTERPARTS: usize = 24;
const VALUES_SAMPLED: usize = 256;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("it is valid"));

/// Advice on the tensors and metrics of `a` that `b` lacks without leave, or has in another shape.
pub fn advice(
    subject: &Subject<'_>,
    outputs: [&Output; 2],
    may_lack: impl Fn(&str) -> bool,
) -> Option<String> {
    on_tensors(subject, outputs, &may_lack).or_else(|| metrics::advice(outputs, &may_lack))
}

fn on_tensors(
    subject: &Subject<'_>,
    [a, b]: [&Output; 2],
    may_lack: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut seen = HashSet::new();
    let mismatched = tensors_of(a).filter(|(name, tensor)| match b.series.get(*name) {
        Some(Series::Tensor(other)) => other.shape != tensor.shape && other.check().is_ok(),
        Some(_) => false,
        None => !may_lack(name),
    });
    let one_of_each = mismatched.filter(|(name, _)| seen.insert(in_any_layer(name)));
    let rule = |(name, tensor): (&str, &Tensor)| match b.series.get(name) {
        _ if tensor.check().is_err() => None,
        Some(Series::Tensor(other)) => {
            let alias = b.alias.as_deref().unwrap_or(subject.case);
            let name = if name == NAMELESS { alias } else { name };
            if let Some(length) = unpadded(&tensor.shape, &other.shape) {
                return Some(format!("name = {}, trim = {length}", quoted(&regex::escape(name))));
            }
            let change = reshaping(&tensor.shape, &other.shape, subject.backends[1])?;
            Some(format!("name = {}, {change}", quoted(&in_any_layer(name))))
        }
        _ => Some(renaming(name, tensor, [a, b], subject.backends[1])),
    };
    let rules: Vec<_> = one_of_each.take(MOST_RULES).filter_map(rule).collect();
    let rules: Vec<_> = rules.iter().map(|rule| format!("{{ {rule} }}")).collect();
    (!rules.is_empty()).then(|| {
        let rules = rules.join(", ");
        format!(
            "if that is meant, these [[pair]] rules in the file of tolerances (--tolerances) \
             mend it: pair = [{rules}]"
        )
    })
}

fn tensors_of(output: &Output) -> impl Iterator<Item = (&str, &Tensor)> {
    output.series.iter().filter_map(|(name, series)| match series {
        Series::Tensor(tensor) => Some((&**name, tensor)),
        _ => None,
    })
}

/// A pattern for `name` whose first number, taken for that of its layer, is a group.
fn in_any_layer(name: &str) -> String {
    NUMBER.replace(&regex::escape(name), r"(\d+)").into_owned()
}

/// A pattern for `name` in those layers in which `b` lacks it, and in no other.
fn only_unpaired(name: &str, [a, b]: [&Output; 2]) -> String {
    let pattern = in_any_layer(name);
    let is_lacking =
        |other: &&String| !b.series.contains_key(*other) && in_any_layer(other) == pattern;
    let layers = Vec::from_iter(a.series.keys().filter(is_lacking).filter_map(|it| layer_of(it)));
    match layers.len() {
        0 | 1 => regex::escape(name),
        _ => pattern.replacen(r"\d+", &layers.join("|"), 1),
    }
}

fn layer_of(name: &str) -> Option<&str> {
    NUMBER.find(name).map(|number| number.as_str())
}

fn quoted(text: &str) -> String {
    if text.contains('\'') { toml::Value::from(text).to_string() } else { format!("'{text}'") }
}

fn squeezed(shape: &[u64]) -> Vec<u64> {
    shape.iter().copied().filter(|&axis| axis != 1).collect()
}

/// The length of the shorter rows, if the others may be the same with padding.
fn unpadded(a: &[u64], b: &[u64]) -> Option<u64> {
    let ((own, rows), (other, other_rows)) = (a.split_last()?, b.split_last()?);
    let (short, long) = (*own.min(other), *own.max(other));
    (rows == other_rows && !rows.is_empty() && short > long / 2).then_some(short)
}

/// The keys that give a tensor of the shape `found` the shape `wanted`.
fn reshaping(wanted: &[u64], found: &[u64], backend: &str) -> Option<String> {
    let count = |shape: &[u64]| shape.iter().try_fold(1u64, |count, &n| count.checked_mul(n));
    if squeezed(wanted) == squeezed(found) {
        return Some("squeeze = true".into());
    }
    // A manifest may have other candidates, which are in order. A file's name would only date it.
    let is_a_file = backend.contains(['.', '/', '\\']);
    let only = if is_a_file { String::new() } else { format!(", backend = {}", quoted(backend)) };
    let fits_as_is = order_of(wanted, found).map(|order| format!("transpose = {order:?}{only}"));
    let fits_reshaped = || {
        // Its own axes in its own order, and then as many of length 1 as the other has.
        let mut padded = squeezed(found);
        padded.resize(wanted.len().max(padded.len()), 1);
        let order = order_of(wanted, &padded)?;
        Some(format!("reshape = {padded:?}, transpose = {order:?}{only}"))
    };
    let has_as_many = || (count(wanted) == count(found)).then(|| format!("reshape = {wanted:?}"));
    fits_as_is.or_else(fits_reshaped).or_else(has_as_many)
}

fn order_of(wanted: &[u64], found: &[u64]) -> Option<Vec<usize>> {
    let mut unused: Vec<_> = (0..found.len()).collect();
    let axis = |length| Some(unused.remove(unused.iter().position(|&axis| found[axis] == length)?));
    wanted.iter().copied().map(axis).collect::<Option<_>>().filter(|_| wanted.len() == found.len())
}

/// Of the tensors that only `b` has, the counterpart is the nearest in value of those that are as
/// large and in the same layer.
fn renaming(name: &str, tensor: &Tensor, [a, b]: [&Output; 2], backend: &str) -> String {
    let fits = |&(other_name, other): &(&str, &Tensor)| {
        let layers = layer_of(name).zip(layer_of(other_name));
        !a.series.contains_key(other_name)
            && other.len() == tensor.len()
            && layers.is_none_or(|(own, other)| own == other)
    };
    let own = sample(tensor);
    let distance = |(other_name, other): (&str, &Tensor)| {
        let apart: f64 = own.iter().zip(sample(other)).map(|(a, b)| (a - b).abs().min(1e30)).sum();
        let has_own_layer = layer_of(name).is_some() != layer_of(other_name).is_some();
        (has_own_layer, apart.to_bits(), strsim::levenshtein(name, other_name))
    };
    let nearest = tensors_of(b).filter(fits).take(MOST_COUNTERPARTS).min_by_key(|&it| distance(it));
    let Some((other_name, other)) = nearest else {
        return format!("name = {}, ignore = true", quoted(&only_unpaired(name, [a, b])));
    };
    let literal = name.replace('$', "$$");
    let (pattern, new) = match layer_of(name).and(layer_of(other_name)) {
        Some(_) => (in_any_layer(other_name), NUMBER.replace(&literal, "$${1}").into_owned()),
        None => (regex::escape(other_name), literal),
    };
    let change =
        reshaping(&tensor.shape, &other.shape, backend).filter(|_| tensor.shape != other.shape);
    // Squeezing has to reach the reference too, whose name this rule does not match.
    let change = change.map(|change| match squeezed(&tensor.shape) == squeezed(&other.shape) {
        true => format!(", reshape = {:?}", tensor.shape),
        false => format!(", {change}"),
    });
    format!("name = {}, rename = {}{}", quoted(&pattern), quoted(&new), change.unwrap_or_default())
}

fn sample(tensor: &Tensor) -> Vec<f64> {
    let Ok(mut reader) = tensor.reader() else { return Vec::new() };
    reader.next(VALUES_SAMPLED).map(Values::to_f64).unwrap_or_default()
}
