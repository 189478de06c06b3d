//! Judges the nodes of a llama.cpp graph. A probe, which the harness builds against the user's
//! libraries, computes them; `twins` says what they should be.

mod capture;
mod dump;
mod each_node;
mod fit;
mod fragment;
mod group;
mod keep;
mod layers;
mod logits;
mod noise;
mod operand;
mod probe;
mod reproducer;
mod script;
mod session;
mod shrink;
mod standalone;
mod stretch;
mod table;
mod ties;
mod twins;
mod verdict;
mod ways;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, Result};

use self::probe::{Ended, Probe};
pub use self::reproducer::is_reproducer;
use self::script::Unfit;
use self::session::Session;
use self::table::Table;
use self::ways::Ways;
use crate::findings::{Files, Findings};
use crate::{Prompt, Scenario};

/// The first argument of `ulpgate-engine` that leads to [`main`].
pub const COMMAND: &str = "graph";

/// Judge the nodes of a llama.cpp graph, which a probe built by the harness computes
#[derive(clap::Parser)]
#[command(bin_name = "ulpgate-engine graph")]
struct Args {
    /// The probe's program
    #[arg(long, value_name = "FILE")]
    probe: PathBuf,
    /// The folder of the backends that ggml loads at run time
    #[arg(long, value_name = "FOLDER")]
    backends_in: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print ggml's devices as JSON
    Devices,
    /// Run a model in some ways, each into a file of findings and one of logits
    Run(Job),
    /// Decide a router's near-ties so that the logits come nearer to some others
    Settle {
        /// Those others, as raw f32
        #[arg(long, value_name = "FILE")]
        toward: PathBuf,
        #[command(flatten)]
        job: Job,
    },
    /// Compute and judge the nodes in a reproducer
    Replay(Job),
}

#[derive(clap::Args)]
struct Job {
    #[arg(long)]
    file: PathBuf,
    #[arg(long)]
    device: String,
    #[arg(long = "way", value_name = "KEY=VALUE[:..]", required = true)]
    ways: Vec<Scenario>,
    #[arg(long)]
    prompt: Option<String>,
    #[arg(long, value_parser = Prompt::of_tokens)]
    tokens: Option<Prompt>,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
}

/// Runs the command line of `ulpgate-engine graph`.
pub fn main() -> ExitCode {
    let args: Args = clap::Parser::parse_from(std::env::args_os().skip(1));
    let Err(error) = args.run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    crash_like_the_probe(&error);
    ExitCode::FAILURE
}

impl Args {
    fn start(&self) -> Result<Probe> {
        Probe::start(&self.probe, self.backends_in.as_deref())
    }

    fn run(&self) -> Result<()> {
        let mut probe = self.start()?;
        match &self.command {
            Command::Devices => println!("{}", serde_json::to_string(&probe.list()?)?),
            Command::Run(job) => {
                let mut ways = Ways::new(job.load(probe)?);
                job.ways.iter().try_for_each(|way| self.run_way(job, &mut ways, way))?;
            }
            Command::Settle { toward, job } => {
                let (toward, files) =
                    (std::fs::read(toward)?, Files::of(&job.output, &job.ways[0]));
                let (logits, ties) = ties::settle(
                    &mut job.load(probe)?,
                    &job.ways[0],
                    |own| own.like(&toward),
                    |_| false,
                )?;
                logits.write(&files.logits())?;
                Findings { ties, are_embeddings: logits.are_embeddings, ..Findings::default() }
                    .write(&files)?;
            }
            Command::Replay(job) => {
                let (nodes, mut table) = (reproducer::read(&job.file)?, Table::default());
                let all = stretch::replay(&mut probe, &nodes, &job.device)?;
                for judged in all.with_context(|| format!("{} does not support it", job.device))? {
                    let layer = layers::layer_in(&judged.nodes.result().name);
                    table.add(judged, ((0, 0), layer), &job.device);
                }
                // The file is its own reproducer.
                let rows = table.rows.into_values().collect();
                Findings { rows, ..Findings::default() }
                    .write(&Files::of(&job.output, &job.ways[0]))?;
            }
        }
        Ok(())
    }

    fn run_way(&self, job: &Job, ways: &mut Ways, way: &Scenario) -> Result<()> {
        let files = Files::of(&job.output, way);
        let (table, mut findings, logits) = match ways.run(way) {
            Ok(found) => found,
            Err(error) => {
                let left_out = Some(error.downcast::<Unfit>()?.0);
                return Findings { left_out, ..Findings::default() }.write(&files);
            }
        };
        logits.write(&files.logits())?;
        if way.dump {
            dump::write(&mut ways.session, way, &files.dump())?;
        }
        findings.rows = table.rows.into_values().collect();
        for (index, nodes) in table.failures {
            let (row, place) =
                (&mut findings.rows[index], (&*job.output, files.stem_of_row(index)));
            row.reproducer = Some(keep::keep(nodes, &row.ran_on, &|| self.start(), place)?);
        }
        findings.write(&files)
    }
}

impl Job {
    fn load(&self, probe: Probe) -> Result<Session> {
        let threads = self.threads.into();
        rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
        let prompt = self.prompt.clone().map(Prompt::Text).or(self.tokens.clone());
        Session::new(probe, (&self.file, &self.device), prompt, threads, &self.output)
    }
}

/// If the probe crashed, ends this program in the same way, so that the harness sees a crash.
fn crash_like_the_probe(error: &Error) {
    let Some(Ended(status)) = error.downcast_ref() else { return };
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(status) {
        // SAFETY: neither call touches this program's memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // Windows gives an exception's code as the status.
    if let Some(code @ ..0) = status.code() {
        std::process::exit(code);
    }
}
