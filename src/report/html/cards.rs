//! A card for each cell that failed, differs or was skipped.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{layers, lines, nodes, pictures, plots};
use crate::process::from_folder;
use crate::report::wording::{self, counted, figure, one_line, percent, plain};
use crate::report::{Cell, Metric, MetricKind, Report, Sides, Status, measures};

/// The page's size up to which failing cells get plots, and up to which others do. A card without
/// them keeps all its figures.
const ROOM_FOR_FAILURES: usize = 6 << 20;
const ROOM_FOR_OTHERS: usize = 1 << 20;
/// A card's other metrics are rows of its table.
const MOST_DETAILED: usize = 4;
const MOST_PASSING_ROWS: usize = 50;

/// By the cell's address, since a report that fails may hold one name twice.
pub struct Cards<'a>(IndexMap<*const Cell, (&'a Cell, Value)>);

pub fn share_of(cell: &Cell) -> f64 {
    cell.worst_metric().map_or(0.0, |metric| metric.share.0)
}

fn differs(metric: &Metric) -> bool {
    metric.status.fails() || metric.differing > 0 || metric.share.0 > 0.0
}

impl<'a> Cards<'a> {
    /// Plots go to the first cell of each fault, then to its echoes, then to those near a limit.
    pub fn new(report: &'a Report, faults: &[Vec<&'a Cell>]) -> Self {
        let has_news = |cell: &&Cell| match cell.status() {
            Status::Ok => cell.metrics.iter().any(differs),
            status => status == Status::Skip,
        };
        let mut others: Vec<_> = report.cells.iter().filter(has_news).collect();
        others.sort_by(|a, b| share_of(b).total_cmp(&share_of(a)));
        let firsts = faults.iter().filter_map(|cells| cells.first());
        let echoes = faults.iter().flat_map(|cells| cells.iter().skip(1));
        let (mut cards, mut size) = (IndexMap::new(), 0);
        for &cell in firsts.chain(echoes).chain(&others) {
            let room = if cell.fails() { ROOM_FOR_FAILURES } else { ROOM_FOR_OTHERS };
            let card = card(report, cell, cards.len(), size < room);
            size += if size < room { card.to_string().len() } else { 0 };
            cards.insert(std::ptr::from_ref(cell), (cell, card));
        }
        Self(cards)
    }

    pub fn of(&self, cell: &Cell) -> Option<&Value> {
        self.0.get(&std::ptr::from_ref(cell)).map(|(_, card)| card)
    }

    /// Where a cell stands among the cards: the lower, the more it deserves a look.
    pub fn place(&self, cell: &Cell) -> Option<usize> {
        self.0.get_index_of(&std::ptr::from_ref(cell))
    }

    pub fn nearest_to_its_limit(&self) -> Option<&'a Cell> {
        self.0.values().map(|&(cell, _)| cell).find(|cell| cell.status() == Status::Ok)
    }
}

fn card(report: &Report, cell: &Cell, place: usize, with_plots: bool) -> Value {
    let mut metrics: Vec<_> = cell.metrics.iter().filter(|metric| differs(metric)).collect();
    // What follows the first divergence is mostly its echo, so that one leads.
    let (first, failure) = (cell.first_divergence(), cell.failure());
    let is_first = |metric: &Metric| first == Some(&metric.name);
    metrics.sort_by(|a, b| is_first(b).cmp(&is_first(a)).then(b.severity(a)));
    let failing = metrics.iter().filter(|metric| metric.status.fails()).count();
    let detailed = match failing {
        0 => usize::from(!cell.fails()),
        // The first tensor that diverges, and the worst of its echoes.
        _ if cell.is_a_dump() => failing.min(2),
        _ => failing.min(MOST_DETAILED),
    };
    // The divergence, or the note, says more of a graph's nodes than their metric does.
    let details =
        metrics.iter().take(detailed).filter(|it| it.kind() != MetricKind::Nodes || failing == 0);
    let details: Vec<_> = details.map(|metric| detail(metric, cell, with_plots)).collect();
    let has_profiles = metrics.iter().take(detailed).any(|metric| metric.profile.is_some());
    json!({
        "anchor": place,
        "status": cell.status(),
        "name": one_line(&cell.id.to_string()),
        "note": one_line(&cell.note),
        // Beside values that simply differ, a note only says how they were read.
        "is_note_minor": failing > 0 && cell.status() == Status::Fail && cell.stops().is_empty() && failure.is_none_or(|it| it.folder.is_none()),
        "devices": cell.fails().then(|| devices(report, cell)),
        "pattern": failure.map(|it| lines(&it.pattern)),
        "graph": failure.and_then(|it| it.graph.as_ref()).map(nodes::of),
        "first_divergence": wording::first_divergence(cell).map(|line| one_line(&line)),
        "divergence": failure.and_then(|it| Some(lines(&it.divergence.as_ref()?.lines))),
        "output": failure.and_then(|it| it.engine_output.as_deref()).map(plain),
        "layers": with_plots.then(|| layers::of(cell)).flatten(),
        "details": details,
        "lacks_plots": has_profiles && !with_plots,
        "table": table(cell, &metrics, failing, detailed),
        "commands": commands(report, cell),
    })
}

/// A side that stopped has reported no device, but the run may know its backend's.
fn devices(report: &Report, cell: &Cell) -> Vec<String> {
    let place = |(name, own): (&str, &Option<String>)| {
        let backend = report.about.backends.iter().find(|backend| backend.name == name);
        match own.as_ref().or(backend.and_then(|backend| backend.device.as_ref())) {
            Some(device) => Some(format!("{name} ran on {device}")),
            None => backend.map(|_| format!("{name} named no device on {}", report.about.platform)),
        }
    };
    let places = cell.id.sides.names().into_iter().zip(&cell.running.devices).filter_map(place);
    places.map(|place| one_line(&place)).collect()
}

fn detail(metric: &Metric, cell: &Cell, with_plots: bool) -> Value {
    let text = match metric.status.fails() {
        true => wording::failure_of(metric, cell),
        false => within_its_limit(metric),
    };
    let text: Vec<_> = text.iter().map(|line| one_line(line.trim_start())).collect();
    json!({
        "lines": text,
        "plots": if with_plots { plots::of(metric) } else { Vec::new() },
        "pictures": with_plots.then(|| pictures::of(metric, cell)).flatten(),
    })
}

fn within_its_limit(metric: &Metric) -> Vec<String> {
    let Metric { name, rule, .. } = metric;
    let worst = metric.worst.iter().map(|worst| {
        let ulp = Some(wording::ulp(metric, worst.ulp)).filter(|it| !it.is_empty());
        let ulp = ulp.filter(|_| !metric.is_integer).map(|ulp| format!(", {ulp} ULP"));
        format!("worst at {}: abs {}{}", worst.at, figure(worst.abs), ulp.unwrap_or_default())
    });
    let (used, limit) = (percent(metric.share), wording::limit(metric));
    let differ = wording::how_many_differ(metric);
    let verdict = format!("{name}: {used} of the limit ({limit}, by {rule}); {differ}");
    let measured = measures::of(metric).into_iter().map(|measure| measure.with_place());
    [verdict].into_iter().chain(worst).chain(measured).collect()
}

/// Every metric that fails or could not be judged, and the worst of those that only differ.
fn table(cell: &Cell, metrics: &[&Metric], failing: usize, detailed: usize) -> Option<Value> {
    if metrics.len() <= detailed && cell.unjudged.errors.is_empty() {
        return None;
    }
    let mut shown = metrics[..metrics.len().min(failing + MOST_PASSING_ROWS)].to_vec();
    if cell.is_a_dump() {
        // In the order of the layers, which is that of their addresses.
        shown[..failing].sort_by_key(|&metric| std::ptr::from_ref(metric));
    }
    let row = |metric: &&Metric| {
        json!({
            "name": one_line(&metric.name),
            "status": metric.status,
            "used": percent(metric.share),
            "abs": figure(metric.max_abs),
            "ulp": (!metric.is_integer).then(|| wording::ulp(metric, metric.max_ulp)),
            "at": metric.worst.as_ref().map(|worst| one_line(&worst.at)),
            "measured": measures::in_short(metric),
            "limit": format!("{}, by {}", wording::limit(metric), one_line(&metric.rule)),
        })
    };
    let thing = if cell.is_a_dump() { "tensor" } else { "metric" };
    let counts = [
        (failing, "past the limit"),
        (cell.unjudged.errors.len(), "not judged"),
        (metrics.len() - failing, "within the limit"),
        (cell.metrics.len() - metrics.len(), "with no difference"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, state)| format!("{count} {state}")).collect();
    let all = counted(cell.metrics.len() + cell.unjudged.errors.len(), thing);
    let errors = cell.unjudged.errors.iter().map(|(name, why)| [one_line(name), one_line(why)]);
    Some(json!({
        "title": format!("{all}: {}", counts.join(", ")),
        "thing": thing,
        "is_open": failing > detailed || !cell.unjudged.errors.is_empty(),
        "has_measures": shown.iter().any(|metric| !measures::of(metric).is_empty()),
        "errors": Vec::from_iter(errors),
        "rows": Vec::from_iter(shown.iter().map(row)),
        "left_out": metrics.len() - shown.len(),
    }))
}

fn commands(report: &Report, cell: &Cell) -> Value {
    let Some(failure) = cell.failure() else { return json!({"reproduce": null, "others": []}) };
    let command = |label: &str, line: &String, folder: Option<&String>| {
        let line = folder.map_or(line.clone(), |folder| from_folder(folder.as_ref(), line));
        json!({"label": one_line(label), "line": plain(&line)})
    };
    let here = report.about.directory.as_ref();
    let replay = failure.divergence.iter().flat_map(|divergence| &divergence.replay);
    let replay = replay.map(|line| command("Compute the wrong node alone", line, here));
    let has_sides = failure.engine_commands.len() == 2 && matches!(cell.id.sides, Sides::Pair(_));
    let engines = failure.engine_commands.iter().enumerate().map(|(side, line)| {
        let name = cell.id.sides.names()[side.min(1)];
        let label = match has_sides {
            true => format!("Run {name} without ulpgate"),
            false => "Run the engine without ulpgate".into(),
        };
        command(&label, line, failure.folder.as_ref().or(here))
    });
    json!({
        "reproduce": failure.reproduce.as_ref().map(|line| command("Reproduce it", line, here)),
        "others": Vec::from_iter(replay.chain(engines)),
    })
}
