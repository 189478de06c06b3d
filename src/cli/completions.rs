//! `ulpgate completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{AGREED, Cli};

/// Print the script that completes ulpgate's commands in a shell
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<i32> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ulpgate", &mut script);
    super::outputs::print(script)?;
    Ok(AGREED)
}
