//! Judges the nodes of a llama.cpp graph. A probe, which the harness builds against the user's
//! libraries, computes them; `twins` says what they should be.

mod capture;
mod each_node;
mod fit;
mod fragment;
mod fusion;
mod operand;
mod probe;
mod reproducer;
mod session;
mod shrink;
mod table;
mod twins;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use ulpgate_formats::tensor::{Element, write_npy_header};

use self::each_node::EachNode;
use self::fragment::Fragment;
use self::probe::{Ended, Probe};
pub use self::reproducer::is_reproducer;
use self::session::{Declined, Session};
use self::table::Table;
use crate::Scenario;
use crate::findings::{Findings, LOGITS_FILE, Reproducer, UNFUSED_FILE};

/// The first argument of `ulpgate-engine` that leads to [`main`].
pub const COMMAND: &str = "graph";
/// The exit status when llama.cpp makes no such context, as against going wrong.
pub const DECLINED: u8 = 3;

/// Judge the nodes of a llama.cpp graph, which a probe built by the harness computes
#[derive(clap::Parser)]
#[command(bin_name = "ulpgate-engine graph")]
struct Args {
    /// The probe's program
    #[arg(long, value_name = "FILE")]
    probe: PathBuf,
    /// The folder of the backends that ggml loads at run time
    #[arg(long, value_name = "FOLDER")]
    backends_in: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print ggml's devices as JSON
    Devices,
    /// Run a model node by node and then unwatched, into nodes.json and two files of logits
    Run(Job),
    /// Look for nodes of a model that are wrong only when they are fused
    Narrow(Job),
    /// Compute and judge the nodes in a reproducer
    Replay(Job),
}

#[derive(clap::Args)]
struct Job {
    #[arg(long)]
    file: PathBuf,
    #[arg(long)]
    device: String,
    #[arg(long, value_name = "KEY=VALUE[:..]", default_value = "")]
    scenario: Scenario,
    #[arg(long)]
    prompt: Option<String>,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
}

/// Runs the command line of `ulpgate-engine graph`.
pub fn main() -> ExitCode {
    let Err(error) = run(&clap::Parser::parse_from(std::env::args_os().skip(1))) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    crash_like_the_probe(&error);
    ExitCode::from(if error.is::<Declined>() { DECLINED } else { 1 })
}

fn run(args: &Args) -> Result<()> {
    let mut probe = args.start()?;
    let (job, table) = match &args.command {
        Command::Devices => {
            println!("{}", serde_json::to_string(&probe.list()?)?);
            return Ok(());
        }
        Command::Run(job) => {
            let (mut session, mut each) = (job.load(probe)?, EachNode::default());
            let unfused =
                session.run(Some(&mut each)).map_err(|error| match error.is::<Ended>() {
                    true => error.context(each.last_seen()),
                    false => error,
                })?;
            write_logits(&job.output.join(UNFUSED_FILE), &unfused, session.tokens())?;
            drop(unfused);
            let logits = session.run(None).context("with its nodes fused")?;
            write_logits(&job.output.join(LOGITS_FILE), &logits, session.tokens())?;
            (job, each.table)
        }
        Command::Narrow(job) => (job, fusion::narrow(&mut job.load(probe)?)?),
        Command::Replay(job) => {
            let (nodes, mut table) = (reproducer::read(&job.file)?, Table::default());
            let verdict = verdict::replay(&mut probe, &nodes, &job.device)?;
            let verdict = verdict.with_context(|| format!("{} does not support it", job.device))?;
            let node = table.describe(&nodes, (0, 0));
            table.add(nodes, node, &job.device, &verdict);
            // The file is its own reproducer.
            table.failures.clear();
            (job, table)
        }
    };
    let mut rows: Vec<_> = table.rows.into_values().collect();
    for (index, nodes) in table.failures {
        let row = &mut rows[index];
        row.reproducer = Some(args.reproducer(nodes, &row.ran_on, &job.output, index)?);
    }
    Findings { rows }.write(&job.output)
}

impl Args {
    fn start(&self) -> Result<Probe> {
        Probe::start(&self.probe, &self.backends_in)
    }

    fn reproducer(
        &self,
        nodes: Fragment,
        device: &str,
        folder: &Path,
        row: usize,
    ) -> Result<Reproducer> {
        let mut probe = None;
        // A backend may abort on a shape that no model has, which only means that it is no use.
        let mut fails = |nodes: &Fragment| {
            let Some(mut running) = probe.take().or_else(|| self.start().ok()) else {
                return false;
            };
            let verdict = verdict::replay(&mut running, nodes, device);
            probe = verdict.is_ok().then_some(running);
            verdict.is_ok_and(|verdict| verdict.is_some_and(|verdict| verdict.fit.fails()))
        };
        let fails_alone = fails(&nodes);
        let nodes = if fails_alone { shrink::shrink(nodes, fails)? } else { nodes };
        let file = format!("{row}.gguf");
        reproducer::write(&nodes, &folder.join(&file))?;
        Ok(Reproducer { file, fails_alone, shape: nodes.result().shape })
    }
}

impl Job {
    fn load(&self, probe: Probe) -> Result<Session> {
        let threads = self.threads.into();
        rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
        let tokens = (self.scenario, self.prompt.as_deref());
        Session::load(probe, (&self.file, &self.device), tokens, threads)
    }
}

fn write_logits(path: &Path, logits: &[f32], tokens: usize) -> Result<()> {
    ulpgate_formats::files::write_atomically(path, |out| {
        write_npy_header(out, Element::F32, &[tokens as u64, (logits.len() / tokens) as u64])?;
        Ok(out.write_all(bytemuck::cast_slice(logits))?)
    })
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
