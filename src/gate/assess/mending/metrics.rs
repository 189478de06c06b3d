//! Proposes the rules for metrics that only the reference has.

use ulpgate_formats::output::{Output, Scores, Series};
use ulpgate_formats::scores::Score;

use super::quoted;

/// How far a metric's values may be from another's, as a share of their size, to be taken for them.
const NEAR: f64 = 1e-2;
const MOST_METRICS: usize = 20;
const MOST_COUNTERPARTS: usize = 200;

pub fn advice([a, b]: [&Output; 2], may_lack: impl Fn(&str) -> bool) -> Option<String> {
    let mut spare: Vec<_> = only_in(b, a).take(MOST_COUNTERPARTS).collect();
    let (mut renamed, mut ignored) = (Vec::new(), Vec::new());
    for (name, scores) in only_in(a, b).filter(|(name, _)| !may_lack(name)).take(MOST_METRICS) {
        let apart = spare.iter().map(|(_, other)| distance(scores, other)).enumerate();
        let near = apart.filter(|&(_, apart)| apart <= NEAR).min_by(|a, b| a.1.total_cmp(&b.1));
        // libvmaf adds options to a name. Ignoring that metric would hide whatever it differs by.
        let with_options = || spare.iter().position(|it| it.0.starts_with(&format!("{name}_")));
        match near.map(|(place, _)| place).or_else(with_options) {
            Some(place) => renamed.push((spare.remove(place).0, name)),
            None => ignored.push(name),
        }
    }
    let (mut flags, mut rules) = (Vec::new(), Vec::new());
    if !renamed.is_empty() {
        let pairs: Vec<_> = renamed.iter().map(|(old, new)| format!("{old}={new}")).collect();
        flags.extend(["--rename-metric".into(), pairs.join(",")]);
    }
    for (old, new) in renamed {
        let (old, new) = (quoted(&regex::escape(old)), quoted(&new.replace('$', "$$")));
        rules.push(format!("{{ metric = {old}, rename = {new} }}"));
    }
    if !ignored.is_empty() {
        flags.extend(["--ignore-metric".into(), ignored.join(",")]);
        let any: Vec<_> = ignored.into_iter().map(regex::escape).collect();
        rules.push(format!("{{ metric = {}, ignore = true }}", quoted(&any.join("|"))));
    }
    (!rules.is_empty()).then(|| {
        format!(
            "if that is meant, add {}, or put this in the file of tolerances: pair = [{}]",
            flags.join(" "),
            rules.join(", ")
        )
    })
}

fn only_in<'a>(own: &'a Output, other: &'a Output) -> impl Iterator<Item = (&'a str, &'a Scores)> {
    own.series.iter().filter_map(|(name, series)| match series {
        Series::Scores(scores) if !other.series.contains_key(name) => Some((&**name, scores)),
        _ => None,
    })
}

/// NaN where nothing shows them to be alike, as when both are all zeros.
fn distance(a: &Scores, b: &Scores) -> f64 {
    let pooled = a.pooled.iter().filter_map(|(method, own)| Some((own, b.pooled.get(method)?)));
    let (mut apart, mut size) = (0.0, 0.0);
    for pair in a.values.iter().zip(&b.values).chain(pooled) {
        if let (Score::Number(a), Score::Number(b)) = pair {
            (apart, size) = (apart + (a - b).abs(), size + a.abs());
        }
    }
    apart / size
}
