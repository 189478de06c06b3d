//! Argument parsing; one file per subcommand.

mod build;
mod doctor;
mod exec;
mod kernels;
mod test;

use clap::{Parser, Subcommand};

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
}

#[derive(Subcommand)]
enum Command {
    Build(build::Args),
    Kernels(kernels::Args),
    Doctor(doctor::Args),
    Exec(exec::Args),
    Test(test::Args),
}

/// Runs the command line and returns its exit status.
pub fn main() -> i32 {
    let status = match Cli::parse().command {
        Command::Build(args) => build::run(args),
        Command::Kernels(args) => kernels::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Exec(args) => exec::run(args),
        Command::Test(args) => test::run(args),
    };
    status.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        COULD_NOT_START
    })
}
