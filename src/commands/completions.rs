//! `ulpgate completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Ending};
use crate::files::console;

/// Print the script that completes ulpgate's commands in a shell
#[derive(clap::Args)]
#[command(
    before_help = "Example: ulpgate completions bash > ~/.local/share/bash-completion/completions/ulpgate"
)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<Ending> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ulpgate", &mut script);
    console::print(script);
    Ok(Ending::Done)
}
