//! Argument parsing; one file per subcommand.

mod bench;
mod bless;
mod build;
mod calibrate;
mod compare;
mod completions;
mod diff;
mod doctor;
mod engines;
mod exec;
mod init;
mod kernels;
mod limits;
mod merge;
mod outputs;
mod partition;
mod record;
mod regression;
mod reproduce;
mod run;
mod schema;
mod selftest;
mod shrink;
mod sweep;
mod test;

use clap::{Parser, Subcommand};

use crate::files::console::{self, say};

/// Everything planned ran and agreed.
pub const AGREED: i32 = 0;
/// A cell is FAIL or ERROR, or nothing was compared.
pub const FAILED: i32 = 1;
/// Usage, configuration, unreadable input, or a named backend that is not there.
pub const COULD_NOT_START: i32 = 2;

/// Runs the same inputs through several backends of a numeric engine and says whether they agree.
#[derive(Parser)]
#[command(name = "ulpgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show each command, cache decision and rule chosen, on standard error
    #[arg(long, short, global = true, display_order = 1000)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Diff(Box<diff::Args>),
    Compare(Box<compare::Args>),
    Build(Box<build::Args>),
    Kernels(Box<kernels::Args>),
    Doctor(Box<doctor::Args>),
    Exec(Box<exec::Args>),
    Test(Box<test::Args>),
    Init(Box<init::Args>),
    Bless(Box<bless::Args>),
    Calibrate(Box<calibrate::Args>),
    Sweep(Box<sweep::Args>),
    Shrink(Box<shrink::Args>),
    Selftest(Box<selftest::Args>),
    Bench(Box<bench::Args>),
    Merge(Box<merge::Args>),
    Schema(Box<schema::Args>),
    Completions(Box<completions::Args>),
}

/// Runs the command line and returns its exit status.
pub fn main() -> i32 {
    crate::test_runner::stand_in_if_asked();
    let Cli { command, verbose } = Cli::parse();
    if verbose {
        console::be_verbose();
    }
    let status = match command {
        Command::Run(args) => run::run(*args),
        Command::Diff(args) => diff::run(*args),
        Command::Compare(args) => compare::run(*args),
        Command::Build(args) => build::run(*args),
        Command::Kernels(args) => kernels::run(*args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Exec(args) => exec::run(*args),
        Command::Test(args) => test::run(*args),
        Command::Init(args) => init::run(*args),
        Command::Bless(args) => bless::run(*args),
        Command::Calibrate(args) => calibrate::run(*args),
        Command::Sweep(args) => sweep::run(*args),
        Command::Shrink(args) => shrink::run(*args),
        Command::Selftest(args) => selftest::run(*args),
        Command::Bench(args) => bench::run(*args),
        Command::Merge(args) => merge::run(*args),
        Command::Schema(args) => schema::run(*args),
        Command::Completions(args) => completions::run(*args),
    };
    let delivered = |status| match console::lost_output() {
        Some(error) => anyhow::bail!("cannot print: {error}"),
        None => Ok(status),
    };
    let status = status.and_then(delivered).unwrap_or_else(|error| {
        say!("error: {error:#}");
        COULD_NOT_START
    });
    crate::process::interrupt_status().unwrap_or(status)
}
