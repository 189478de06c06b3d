//! A backend whose arithmetic has got coarser, though it is still within its bounds.

use ulpgate_formats::output::Arithmetic;

use crate::case::{Case, Feature};
use crate::report::wording::figure;
use crate::report::{Cell, CellId, Finding, Number, Sides};

/// Other inputs alone move an error by less, and so may tip it from one name to the next.
const GROWTH: f64 = 2.0;

/// A failing cell for each part of a feature that now computes less exactly on the same device.
pub fn coarser(
    (case, feature): (&Case, &Feature),
    names: [&str; 2],
    [then, now]: [&Arithmetic; 2],
) -> Vec<Cell> {
    let of_part = |(part, (name, error)): (&String, &(String, f64))| {
        let (old_name, old_error) = then.parts.get(part).filter(|_| then.device == now.device)?;
        (name != old_name && *error > GROWTH * old_error).then(|| {
            let id = CellId::new(&case.label(), part, Sides::pair(names));
            let [old, new] = [*old_error, *error].map(|error| figure(Number(error)));
            let note = format!(
                "its arithmetic got coarser: from {old_name}, with an error of {old}, to {name}, with {new}"
            );
            Cell::new(CellId { within: Some(feature.name.clone()), ..id }).failed(Finding::Drift, note)
        })
    };
    now.parts.iter().filter_map(of_part).collect()
}
