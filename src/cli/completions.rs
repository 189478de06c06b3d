//! `ulpgate completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::status::AGREED;
use crate::files::console;

/// Print the script that completes ulpgate's commands in a shell
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<i32> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ulpgate", &mut script);
    console::print(script);
    Ok(AGREED)
}
