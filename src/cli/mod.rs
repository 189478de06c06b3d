//! Argument parsing; one file per subcommand.

mod bench;
mod bisect;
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
mod metric_rules;
mod outputs;
mod reproduce;
mod run;
mod schema;
mod selftest;
mod shrink;
mod status;
mod sweep;
mod test;

use clap::{CommandFactory, Parser, Subcommand};

use self::bisect::BisectFlag;
use self::outputs::OutputFlags;
use self::status::{COULD_NOT_START, END_THE_BISECTION};
use crate::files::console::{self, say};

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
    #[cfg(unix)]
    crate::process::keep_if_asked();
    crate::test_runner::stand_in_if_asked();
    let Cli { command, verbose } = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    if verbose {
        console::be_verbose();
    }
    let status = match command {
        Command::Run(args) => args.bisect.around(&args.outputs.clone(), || run::run(*args)),
        Command::Diff(args) => args.bisect.around(&args.outputs.clone(), || diff::run(*args)),
        Command::Compare(args) => args.outputs.clone().around(|| compare::run(*args)),
        Command::Build(args) => build::run(*args),
        Command::Kernels(args) => kernels::run(*args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Exec(args) => exec::run(*args),
        Command::Test(args) => test::run(*args),
        Command::Init(args) => init::run(*args),
        Command::Bless(args) => bless::run(*args),
        Command::Calibrate(args) => calibrate::run(*args),
        Command::Sweep(args) => args.outputs.clone().around(|| sweep::run(*args)),
        Command::Shrink(args) => args.outputs.clone().around(|| shrink::run(*args)),
        Command::Selftest(args) => selftest::run(*args),
        Command::Bench(args) => bench::run(*args),
        Command::Merge(args) => args.outputs.clone().around(|| merge::run(*args)),
        Command::Schema(args) => schema::run(*args),
        Command::Completions(args) => completions::run(*args),
    };
    let delivered = |status| console::check_output().map(|()| status);
    let status = status.and_then(delivered).unwrap_or_else(|error| {
        say!("error: {error:#}");
        COULD_NOT_START
    });
    crate::process::interrupt_status().unwrap_or(status)
}

/// Ends on a command line that does not parse, and leaves no earlier pass in the reports it names.
fn refuse(error: &clap::Error) -> ! {
    let (arguments, cli): (Vec<_>, _) = (std::env::args_os().skip(1).collect(), Cli::command());
    let command = arguments.iter().find_map(|name| cli.find_subcommand(name));
    let makes_reports =
        command.is_some_and(|it| it.get_arguments().any(|it| it.get_id() == "html_out"));
    if error.use_stderr() && makes_reports {
        OutputFlags::among(&arguments)
            .withdraw(error.to_string().trim_end(), std::path::Path::exists);
    }
    if error.use_stderr() && BisectFlag::is_among(&arguments) {
        // The status is what counts, if standard error is closed.
        _ = error.print();
        std::process::exit(END_THE_BISECTION);
    }
    error.exit()
}
