//! `ulpgate bench`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use tabled::builder::Builder;
use tabled::settings::Style;
use ulpgate_formats::text;

use crate::case::Case;
use crate::commands::Invocation;
use crate::commands::bench::{self, Row, Timings};
use crate::commands::flags::{ClipFlags, EngineFlags, common};
use crate::config::Tolerances;
use crate::engine::Absence;
use crate::files::console::show;
use crate::files::{ensure_apart, write_bytes};
use crate::gate::work::{Pairing, Selection, Work};
use crate::gate::{Closed, Entry, Gate, Plan, Proof, Scope};
use crate::report::wording::{figure, one_line};
use crate::report::{Cell, CellId, Finding, Number, Sides};

/// Time each backend in milliseconds a frame
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate bench --features vif adm --baseline then.json")]
#[command(mut_args = common(&["features", "backends", "reference", "distorted", "threads", "json_out", "baseline", "max_slowdown"]))]
pub struct Args {
    /// The threads that each engine is told to use [default: its own choice]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Write the timings as JSON
    #[arg(long, value_name = "FILE")]
    json_out: Option<PathBuf>,
    /// Fail on a slowdown against the timings in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The largest ratio to the baseline that passes
    #[arg(long, value_name = "RATIO", default_value_t = 1.25, requires = "baseline")]
    max_slowdown: f64,
    #[command(flatten)]
    input: ClipFlags,
    #[command(flatten)]
    engines: EngineFlags,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Closed> {
    let baseline = args.baseline.as_deref().map(read).transpose()?;
    let scratch = tempfile::tempdir()?;
    let case = match args.input.case(args.engines.features_and_models()?)? {
        Some(case) => case,
        None => bench::generated_case(scratch.path(), args.engines.features_and_models()?)?,
    };
    let geometry = case.geometry().map(|geometry| geometry.to_string());
    if let Some(then) = baseline.as_ref().filter(|then| Some(&then.geometry) != geometry.as_ref()) {
        anyhow::bail!("the baseline is of {} frames, and these clips are not", then.geometry);
    }
    let suite =
        args.engines.suite(args.engines.named_manifest()?, |_| Ok(Tolerances::default()))?;
    let work = Work::new(vec![case], &suite, Pairing::WithReference, Selection::default())?;
    ensure!(
        args.threads.is_none()
            || suite.backends.iter().any(|backend| backend.engine.traits().has_features),
        "--threads reaches no chosen backend, as a command cannot be told of it"
    );
    let mut reads = args.engines.reads(&suite, Some(&work))?;
    reads.extend(
        invocation
            .paths()
            .filter(|(id, it)| *id != "json_out" && it.is_file())
            .map(|it| it.1.into()),
    );
    args.json_out.iter().try_for_each(|path| ensure_apart(path, "--json-out", &reads))?;
    let mut cases: Vec<(String, Case)> = Vec::new();
    for case in work.units.iter().map(|unit| &unit.case) {
        cases.extend(
            case.features.iter().map(|f| (f.name.clone(), case.with_features(vec![f.clone()]))),
        );
    }

    let present = suite.backends.iter().filter(|backend| backend.skipped.is_none());
    let timed = present.flat_map(|it| cases.iter().map(|(feature, _)| id_of(feature, &it.name)));
    // What the baseline has is owed too, unless a flag leaves it out.
    let is_chosen = |row: &&Row| {
        let has_feature = cases.iter().any(|(feature, _)| *feature == row.feature);
        let has_backend = suite.backends.iter().any(|backend| backend.name == row.backend);
        (has_feature || !(invocation.has("features") || invocation.has("model")))
            && (has_backend || !suite.are_backends_named)
    };
    let recorded = baseline.iter().flat_map(|then| &then.rows).filter(is_chosen);
    let owed: IndexSet<_> =
        timed.chain(recorded.map(|it| id_of(&it.feature, &it.backend))).collect();
    let plan = Plan::new(Scope::Whole, owed.into_iter().map(|id| Entry::new(id, Proof::STATUS)));
    let report = plan.run(|ledger| {
        let gate = Gate { workspace: args.engines.workspace(), ..Gate::new(&suite) };
        let timings = bench::measure(&gate, &cases, args.threads.map(NonZeroUsize::get))?;
        let cells: Vec<_> =
            timings.rows.iter().map(|row| cell_of(row, baseline.as_ref(), args)).collect();
        print(&timings, baseline.as_ref().map(|_| &cells[..]));
        cells.into_iter().for_each(|cell| ledger.fold(cell));
        let text = serde_json::to_string_pretty(&timings)? + "\n";
        args.json_out.iter().try_for_each(|path| write_bytes(path, &text))
    })?;
    for backend in &suite.backends {
        if let Some(Absence { why, .. }) = &backend.skipped {
            show!("WARNING: {}", one_line(&format!("{} was SKIPPED: {why}", backend.name)));
        }
    }
    for cell in report.failures().filter(|cell| cell.finding() != Some(Finding::Unstated)) {
        show!(
            "ERROR {}: the baseline has it, and it was not timed",
            one_line(&cell.id.to_string())
        );
    }
    Ok(report)
}

fn id_of(feature: &str, backend: &str) -> CellId {
    CellId::new("", feature, Sides::One(backend.into()))
}

fn cell_of(row: &Row, baseline: Option<&Timings>, args: &Args) -> Cell {
    let cell = Cell::new(id_of(&row.feature, &row.backend));
    match baseline.map(|then| then.slowdown(row)) {
        None => cell.agreed(),
        Some(Ok(ratio)) if ratio <= args.max_slowdown => {
            cell.agreed().noting(format!("{ratio:.2}x"))
        }
        Some(Ok(ratio)) => cell.failed(Finding::Unstated, format!("{ratio:.2}x")),
        Some(Err(why)) => cell.failed(Finding::Unstated, why),
    }
}

fn read(path: &Path) -> Result<Timings> {
    let content = text::read_configuration(path)?;
    let timings: Timings = serde_json::from_str(&content)
        .with_context(|| format!("{} is not from `bench --json-out`", path.display()))?;
    let version = timings.schema_version;
    ensure!(version == bench::VERSION, "{} is of the unknown version {version}", path.display());
    Ok(timings)
}

/// Against a baseline, each row has a cell.
fn print(timings: &Timings, cells: Option<&[Cell]>) {
    let mut table = Builder::new();
    let header = ["feature", "backend", "device", "ms/frame"];
    table.push_record(header.into_iter().chain(cells.map(|_| "against the baseline")));
    for (place, row) in timings.rows.iter().enumerate() {
        let verdict = cells.map(|cells| format!("{} {}", cells[place].status(), cells[place].note));
        let is_timed = row.ms_per_frame > 0.0;
        let time = if is_timed { figure(Number(row.ms_per_frame)) } else { "too quick".into() };
        let device = row.device.as_deref().unwrap_or("not reported");
        let texts = [&row.feature, &row.backend, device, &time];
        table.push_record(texts.into_iter().chain(verdict.as_deref()).map(one_line));
    }
    show!(
        "{} frames of {}\n\n{}",
        timings.frames,
        timings.geometry,
        table.build().with(Style::psql())
    );
}
