//! The parts that together ran the whole suite once, on one kind of machine.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;
use regex::Regex;

use super::part::Part;

const MOST_NAMED: usize = 100;

/// What is wrong, and with what.
pub type Fault = (String, String);

pub struct Leg {
    /// By its devices, or else its platform. One that is alone needs none.
    pub name: Option<String>,
    pub parts: Vec<Part>,
}

/// Sorts the parts into legs, and names each part or leg that is doubled or missing.
pub fn of(parts: Vec<Part>, faults: &mut Vec<Fault>) -> Vec<Leg> {
    let wanted: BTreeSet<_> = parts.iter().flat_map(|it| it.partition.legs.clone()).collect();
    let numbers: HashSet<_> = parts.iter().map(|it| it.partition.part).collect();
    let plans: HashSet<_> =
        parts.iter().map(|it| (&it.partition.plan, it.partition.parts)).collect();
    // The parts of one run may fall to any machines, unless each device must run them all.
    let is_one_run = plans.len() == 1 && numbers.len() == parts.len() && wanted.is_empty();
    let has_platforms =
        parts.iter().any(|it| it.report.about.platform != parts[0].report.about.platform);
    let mut groups = IndexMap::<_, BTreeMap<usize, Part>>::new();
    for own in parts {
        let (part, parts, file) = (own.partition.part, own.partition.parts, own.file.clone());
        let place = (!is_one_run).then(|| name_of(&own, has_platforms));
        let group = groups.entry((place, own.partition.plan.clone(), parts)).or_default();
        match group.get(&part) {
            _ if !(1..=parts).contains(&part) => {
                faults.push((file, format!("there is no part {part} of {parts}")))
            }
            Some(other) => faults
                .push((file, format!("part {part}/{parts} is doubled: {} is it too", other.file))),
            None => _ = group.insert(part, own),
        }
    }
    let (are_several, mut legs) = (groups.len() > 1, Vec::<Leg>::new());
    for ((name, _, count), parts) in groups {
        let is_taken = legs.iter().any(|leg| leg.name == name);
        let name = name
            .filter(|_| are_several)
            .map(|it| if is_taken { format!("{it} ({})", legs.len() + 1) } else { it });
        let of_leg = name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        let missing = (1..=count).filter(|part| !parts.contains_key(part)).take(MOST_NAMED);
        faults.extend(
            missing.map(|part| (format!("part {part}/{count}{of_leg}"), "it is missing".into())),
        );
        legs.push(Leg { name, parts: parts.into_values().collect() });
    }
    for pattern in wanted {
        let is_it = |part: &Part| Regex::new(&pattern).is_ok_and(|it| part_ran_on(part, &it));
        if !legs.iter().flat_map(|leg| &leg.parts).any(is_it) {
            faults.push((
                format!("leg {pattern}"),
                "it is missing: no report is from such a device or platform".into(),
            ));
        }
    }
    legs
}

fn name_of(part: &Part, with_platform: bool) -> String {
    let platform =
        (with_platform || part.devices().is_empty()).then_some(&*part.report.about.platform);
    Vec::from_iter(part.devices().into_iter().chain(platform)).join(", ")
}

fn part_ran_on(part: &Part, pattern: &Regex) -> bool {
    let whole = name_of(part, true);
    part.devices()
        .into_iter()
        .chain([&*part.report.about.platform, &whole])
        .any(|it| pattern.is_match(it))
}
