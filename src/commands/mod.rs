//! The command line: one module for each command, with its arguments and its plan.

mod bench;
mod bless;
mod build;
mod calibrate;
pub mod compare;
mod completions;
mod diff;
mod doctor;
mod exec;
pub mod flags;
mod init;
mod invocation;
mod kernels;
mod merge;
mod run;
mod schema;
mod selftest;
mod shrink;
mod status;
mod sweep;
mod test;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::flags::Reports;
use self::invocation::Invocation;
use self::status::{COULD_NOT_START, Ending};
use crate::files::console::{self, say};

/// Runs the same inputs through several backends of a numeric engine and says whether they agree.
#[derive(Parser)]
#[command(name = "ulpgate", version)]
#[command(
    help_template = "Example: ulpgate compare cpu.npy gpu.npy --atol 1e-5\n\n{about}\n{subcommands}\n\n`ulpgate COMMAND -h` shows the common flags, and --help all."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show each command, cache decision and rule chosen, on standard error
    #[arg(long, short, global = true, display_order = 1000, hide_short_help = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Diff(Box<diff::Args>),
    Compare(Box<compare::command::Args>),
    Build(Box<build::Args>),
    Kernels(Box<kernels::Args>),
    Doctor(Box<doctor::Args>),
    Exec(Box<exec::Args>),
    Test(Box<test::command::Args>),
    Init(Box<init::Args>),
    Bless(Box<bless::Args>),
    Calibrate(Box<calibrate::command::Args>),
    Sweep(Box<sweep::command::Args>),
    Shrink(Box<shrink::command::Args>),
    Selftest(Box<selftest::command::Args>),
    Bench(Box<bench::command::Args>),
    Merge(Box<merge::command::Args>),
    Schema(Box<schema::Args>),
    Completions(Box<completions::Args>),
}

/// Runs the `ulpgate` program on this process's arguments, and returns its exit status.
pub fn command_line() -> i32 {
    #[cfg(unix)]
    crate::process::keep_if_asked();
    test::stand_in_if_asked();
    let mut parser = Cli::command();
    let matches = parser.try_get_matches_from_mut(std::env::args_os());
    let request =
        matches.and_then(|it| Ok((Cli::from_arg_matches(&it)?, Invocation::of(&parser, &it))));
    let (Cli { command, verbose }, invocation) =
        request.unwrap_or_else(|error| refuse(&parser, &error));
    if verbose {
        console::be_verbose();
    }
    let ending =
        carry_out(command, &invocation).and_then(|it| console::check_output().map(|()| it));
    let status = ending.map(Ending::status).unwrap_or_else(|error| {
        say!("error: {error:#}");
        COULD_NOT_START
    });
    crate::process::interrupt_status().unwrap_or(status)
}

fn carry_out(command: Command, given: &Invocation) -> Result<Ending> {
    let reports = &Reports::of(given);
    Ok(match command {
        Command::Run(args) => {
            args.bisect.around(|| reports.deliver(|| run::run(&args, given, reports)))?
        }
        Command::Diff(args) => {
            args.bisect.around(|| reports.deliver(|| diff::run(&args, given, reports)))?
        }
        Command::Compare(args) => {
            reports.deliver(|| compare::command::run(*args, given, reports))?.into()
        }
        Command::Sweep(args) => {
            reports.deliver(|| sweep::command::run(*args, given, reports))?.into()
        }
        Command::Shrink(args) => {
            reports.deliver(|| shrink::command::run(*args, given, reports))?.into()
        }
        Command::Merge(args) => reports.deliver(|| merge::command::run(&args, reports))?.into(),
        Command::Test(args) if args.list => test::command::list(&args)?.into(),
        Command::Test(args) => {
            reports.deliver(|| test::command::run(*args, given, reports))?.into()
        }
        Command::Bless(args) => bless::run(*args)?.into(),
        Command::Calibrate(args) => calibrate::command::run(*args)?.into(),
        Command::Selftest(args) => selftest::command::run(*args)?,
        Command::Bench(args) => bench::command::run(&args, given)?.into(),
        Command::Kernels(args) => kernels::run(*args)?.into(),
        Command::Doctor(args) => doctor::run(&args)?.into(),
        Command::Build(args) => build::run(*args)?,
        Command::Exec(args) => exec::run(*args)?,
        Command::Init(args) => init::run(*args)?,
        Command::Schema(args) => schema::run(*args)?,
        Command::Completions(args) => completions::run(*args)?,
    })
}

/// Ends on a command line that does not parse, and leaves no earlier pass in the reports it names.
fn refuse(parser: &clap::Command, error: &clap::Error) -> ! {
    if error.use_stderr() {
        let given = Invocation::of_refused(parser, std::env::args_os().skip(1));
        Reports::of(&given).refuse(error.to_string().trim_end());
        if given.has("bisect") {
            // The status is what counts, if standard error is closed.
            _ = error.print();
            std::process::exit(Ending::EndTheBisection.status());
        }
    }
    error.exit()
}
