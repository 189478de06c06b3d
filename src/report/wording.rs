//! The sentences and figures that every view shares.

use ulpgate_judge::{Cause, Rounding};

use super::{
    Cell, Metric, Number, Placement, Pooled, Report, Standing, Summary, Verdict, measures,
};
pub use crate::files::console::{one_line, plain};
use crate::report::MetricKind;

/// Three significant digits.
pub fn figure(Number(value): Number) -> String {
    match value {
        0.0 => "0".into(),
        _ if value.abs() >= f64::MAX => "inf".into(),
        _ if value.fract() == 0.0 && value.abs() < 1e6 => format!("{value}"),
        _ if (0.01..1000.0).contains(&value.abs()) => {
            format!("{value:.*}", (2.0 - value.abs().log10().floor()) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

pub fn percent(Number(share): Number) -> String {
    match share {
        _ if !share.is_finite() => "over".into(),
        10.0.. => format!("{}x", figure(Number(share))),
        // A failure never reads 100%, nor a deviation 0%.
        _ if share > 1.0 => format!("{}%", (share * 100.0).round().max(101.0)),
        _ if share > 0.0 => format!("{}%", (share * 100.0).round().max(1.0)),
        _ => "0%".into(),
    }
}

/// A metric's limit, which claims no more than its printed values can show.
pub fn limit(metric: &Metric) -> String {
    if let Some(arithmetic) = &metric.bound {
        return arithmetic.clone();
    }
    let limit = metric.limit;
    match metric.decimals {
        None => limit.to_string(),
        Some(decimals) if limit.is_stated() => {
            format!("{limit} at {decimals} decimals")
        }
        Some(decimals) => format!("equal at {decimals} decimals"),
    }
}

pub fn summary(report: &Report) -> String {
    let Summary { ok, fail, error, skip, missing, ignored } = report.summary();
    let verdict = match report.passed {
        true => "PASSED",
        false if fail + error == 0 => "FAILED: nothing was compared",
        false => "FAILED",
    };
    let known =
        report.cells.iter().filter(|cell| matches!(cell.verdict, Verdict::Known { .. })).count();
    let known = if known > 0 { format!(" ({known} declared as known)") } else { String::new() };
    let cached = report.cells.iter().filter(|cell| cell.running.is_cached).count();
    let unused = report.asked.iter().filter(|asked| asked.standing == Standing::Unused).count();
    let is_sparse = |cell: &&Cell| cell.metrics.iter().any(|metric| metric.absent > 0);
    let ignores_scores =
        report.cells.iter().any(|it| !it.unjudged.ignored.is_empty() && it.frames() > 0);
    let caveats = [
        (missing, "metric", "accepted as missing"),
        (ignored, if ignores_scores { "metric" } else { "tensor" }, "ignored"),
        (report.cells.iter().filter(is_sparse).count(), "cell", "with absent frames"),
        (unused, "setting", "unused"),
    ];
    let caveats = caveats.into_iter().filter(|&(count, ..)| count > 0);
    let mut more: String = caveats
        .map(|(count, thing, state)| format!(", {} {state}", counted(count, thing)))
        .collect();
    if cached > 0 {
        more += &format!(", {cached} with a cached reference");
    }
    format!(
        "{verdict}: {ok} ok, {fail} failed, {}, {skip} skipped{known}{more}, in {:.1} s",
        counted(error, "error"),
        report.about.seconds
    )
}

pub fn source_of_limits(report: &Report) -> Option<String> {
    Some(format!("The limits are from {}.", report.about.limits.as_ref()?))
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Up to a few names, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// What there is to say of a cell, a line at a time, short of commands and engine output.
pub fn explanation(cell: &Cell) -> Vec<String> {
    const MOST_METRICS: usize = 5;
    let mut failed: Vec<_> = cell.metrics.iter().filter(|metric| metric.status.fails()).collect();
    // What follows the first divergence is mostly its echo, so that one leads.
    let leading = usize::from(cell.first_divergence().is_some()).min(failed.len());
    failed[leading..].sort_by(|a, b| b.severity(a));
    let mut lines: Vec<_> =
        (!cell.note.is_empty()).then(|| cell.note.clone()).into_iter().collect();
    lines.extend(first_divergence(cell));
    lines.extend(
        cell.failure().iter().flat_map(|it| &it.divergence).flat_map(|it| it.lines.clone()),
    );
    // Those lines, or the note, say more of nodes than their metric does.
    failed.retain(|metric| metric.kind() != MetricKind::Nodes);
    lines.extend(failed.iter().take(MOST_METRICS).flat_map(|metric| failure_of(metric, cell)));
    if failed.len() > MOST_METRICS {
        let thing = if cell.is_a_dump() { "more tensor" } else { "more metric" };
        lines.push(format!("and {}", counted(failed.len() - MOST_METRICS, thing)));
    }
    lines
}

pub fn first_divergence(cell: &Cell) -> Option<String> {
    let name = cell.first_divergence()?;
    let place = cell.metrics.iter().position(|metric| metric.name == name)?;
    let after = cell.metrics[..place].last().map(|last| format!(", after {}", last.name));
    let failing = cell.metrics.iter().filter(|metric| metric.status.fails()).count();
    Some(format!(
        "first divergence: {name}{}; {failing} of {} tensors failed",
        after.unwrap_or_default(),
        cell.metrics.len()
    ))
}

pub fn failure_of(metric: &Metric, cell: &Cell) -> Vec<String> {
    if let Some(picture) = &metric.picture {
        return picture.lines(metric, cell);
    }
    let Metric { name, failing, unmatched, masked, rule, .. } = metric;
    let (held, broken): (Vec<_>, Vec<_>) =
        measures::of(metric).into_iter().partition(|it| it.holds);
    let [held, broken] = [held, broken]
        .map(|some| some.iter().map(measures::Measure::with_place).collect::<Vec<_>>().join(", "));
    let (values, limit) = (how_many_differ(metric), limit(metric));
    let mut lines = vec![match failing {
        0 => format!("{name}: {broken}: past the limit ({limit}, by {rule}); {values}"),
        _ => format!("{name}: {values}, {} ({limit}, by {rule})", how_many_fail(metric)),
    }];
    lines.extend(metric.worst.iter().map(|worst| {
        let apart = match worst.abs.0.is_finite() {
            true if metric.is_integer => format!("; abs {}", figure(worst.abs)),
            true => format!("; abs {}, {} ULP", figure(worst.abs), ulp(metric, worst.ulp)),
            false => String::new(),
        };
        let is_measured = *failing > 0 && broken.is_empty() && metric.share.0.is_finite();
        let past = is_measured.then(|| format!("; {} of the limit", percent(metric.share)));
        let (a, b, past) =
            (cell.id.sides.names()[0], cell.id.sides.names()[1], past.unwrap_or_default());
        format!("  worst at {}: {a} {:?}, {b} {:?}{apart}{past}", worst.at, worst.a.0, worst.b.0)
    }));
    let is_nan = |worst: &super::Worst| worst.a.0.is_nan() && worst.b.0.is_nan();
    let remarks = [
        metric.pooled.and_then(|it| it.mean).filter(|[a, b]| a != b).map(|[a, b]| {
            let change = change([a, b]);
            format!(
                "pooled mean: {} {:?}, {} {:?}; {change}",
                cell.id.sides.names()[0],
                a.0,
                cell.id.sides.names()[1],
                b.0
            )
        }),
        (*failing > 0 && !broken.is_empty()).then(|| format!("past the limit: {broken}")),
        (!held.is_empty()).then(|| format!("within the limit: {held}")),
        (*unmatched > 0).then(|| match metric.worst.as_ref().is_some_and(is_nan) {
            true => "NaN on both sides fails unless the rule has `allow_nan = true`".into(),
            false => format!(
                "no limit passes NaN, or an infinity or a mask that the other side lacks; \
                 it has {unmatched}"
            ),
        }),
        metric.worst_measured.as_ref().map(|worst| {
            let ([a, b], more) = (cell.id.sides.names(), failing - unmatched);
            format!(
                "besides that, {more} past the limit; the worst at {}: {a} {:?}, {b} {:?}; abs {}",
                worst.at,
                worst.a.0,
                worst.b.0,
                figure(worst.abs)
            )
        }),
        (*masked > 0).then(|| format!("masks and infinities in place, left out: {masked}")),
        measures::fails_near_zero(metric).then(|| {
            let rms = figure(metric.reference_rms.unwrap_or_default());
            format!(
                "the reference is near zero (RMS {rms}), where nmse and rel_l1 mean nothing; \
                 judge it by `atol` instead"
            )
        }),
        (metric.is_integer && !metric.limit.is_stated())
            .then(|| "integers and booleans are exact, unless a rule names them".into()),
    ];
    lines.extend(remarks.into_iter().flatten().map(|remark| format!("  {remark}")));
    lines
}

/// Frames and pooled scores are counted apart.
pub fn how_many_differ(metric: &Metric) -> String {
    let pooled = metric.pooled.unwrap_or_default();
    let differing = metric.differing.saturating_sub(pooled.differing);
    let compared = metric.compared.saturating_sub(pooled.compared) as usize;
    let own = counted(compared, if metric.frames.is_some() { "frame" } else { "value" });
    match counted(pooled.compared as usize, "pooled score") {
        _ if pooled.compared == 0 => format!("{differing} of {own} differ"),
        scores if compared == 0 => format!("{} of {scores} differ", pooled.differing),
        scores => format!("{differing} of {own} and {} of {scores} differ", pooled.differing),
    }
}

fn how_many_fail(metric: &Metric) -> String {
    match metric.pooled.filter(|pooled| (1..metric.compared).contains(&pooled.compared)) {
        _ if metric.failing == metric.differing && metric.failing > 1 => {
            "all past the limit".into()
        }
        Some(Pooled { failing, .. }) if failing > 0 => {
            format!("{} and {failing} past the limit", metric.failing.saturating_sub(failing))
        }
        _ => format!("{} past the limit", metric.failing),
    }
}

/// From the first to the second, with its sign.
pub fn change([a, b]: [Number; 2]) -> String {
    format!("{}{}", if b > a { "+" } else { "" }, figure(Number(b.0 - a.0)))
}

/// A distance with the width that it counts in.
pub fn ulp(metric: &Metric, distance: Number) -> String {
    match metric.limit.ulp_width.filter(|_| distance.0 != 0.0) {
        _ if !matches!(metric.kind(), MetricKind::Scores | MetricKind::Tensor) => String::new(),
        Some(width) => format!("{} {width}", figure(distance)),
        None => figure(distance),
    }
}

/// The answer to "rounding or fault?".
pub fn rounding(metric: &Metric, rounding: &Rounding, [a, b]: [&str; 2]) -> String {
    let beyond = [rounding.a, rounding.b].map(|it| it.share_of_reordering.unwrap_or(0.0));
    let who = match rounding.cause {
        Cause::Order => String::new(),
        Cause::AIsWrong => format!("{a} is"),
        Cause::BIsWrong => format!("{b} is"),
        Cause::BothAreWrong => format!("both {a} and {b} are"),
    };
    let answer = match rounding.cause {
        Cause::Order => "a difference of order".into(),
        _ if rounding.a.outside + rounding.b.outside > 0 => format!("a fault: {who} wrong"),
        _ => format!(
            "more than reordering explains: {who} off by {} of what the worst order gives, as from \
             a narrower type on the way, or from terms that all round one way",
            percent(Number(beyond[0].max(beyond[1])))
        ),
    };
    let [from_a, from_b] = [(a, rounding.a), (b, rounding.b)].map(|(name, side)| {
        let (abs, share) = (figure(Number(side.max_abs)), percent(Number(side.share_of_bound)));
        format!("{name} by {abs} ({share} of the bound, {} outside)", side.outside)
    });
    format!(
        "{}: {answer}. {} of {} values differ; they miss the exact result, {from_a} and {from_b}, \
         where summing in any order allows up to {}",
        metric.name,
        metric.differing,
        metric.compared,
        figure(Number(rounding.max_bound))
    )
}

/// The explanation with the commands and the engine's last words.
pub fn details(cell: &Cell) -> Vec<String> {
    let mut lines = explanation(cell);
    if let Some(failure) = cell.failure() {
        let printed = failure.engine_output.iter().flat_map(|text| text.lines());
        lines.extend(printed.map(|line| format!("| {line}")));
        lines.extend(failure.reproduce.iter().map(|command| format!("reproduce: {command}")));
    }
    lines
}

/// Each note on a cell that did not fail, once, after the cells that it is true of.
pub fn notes(report: &Report) -> Vec<String> {
    let mut by_note = indexmap::IndexMap::<_, Vec<&Cell>>::new();
    for cell in report.cells.iter().filter(|cell| !cell.fails() && !cell.note.is_empty()) {
        by_note.entry((cell.status(), &cell.note)).or_default().push(cell);
    }
    let line = |((status, note), cells): (_, Vec<&Cell>)| match cells.len() {
        1 => format!("{status} {}: {note}", cells[0].id),
        count => format!("{status} {} and {} more: {note}", cells[0].id, count - 1),
    };
    let whose = whose_engines(report).into_iter();
    whose.chain(placements(report)).chain(by_note.into_iter().map(line)).collect()
}

/// Where each backend's nodes ran, over all its runs.
fn placements(report: &Report) -> impl Iterator<Item = String> {
    let mut by_backend = indexmap::IndexMap::<_, Placement>::new();
    for cell in report.cells.iter().filter(|cell| !cell.running.placement.is_empty()) {
        by_backend.entry(cell.id.sides.names()[1]).or_default().join(&cell.running.placement);
    }
    by_backend.into_iter().map(|(backend, placement)| format!("For {backend}, {placement}."))
}

/// Keeps a run of the bundled engines from passing for a verdict on the user's own.
pub fn whose_engines(report: &Report) -> Option<String> {
    let words = "These are ulpgate's own bundled engines. To gate yours, use --ggml, --vmaf-binary or a manifest.";
    is_of_bundled_engines(report).then(|| words.into())
}

pub fn is_of_bundled_engines(report: &Report) -> bool {
    !report.about.backends.is_empty()
        && report.about.backends.iter().all(|backend| backend.is_bundled)
}
