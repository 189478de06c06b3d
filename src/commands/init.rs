//! `ulpgate init`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Ending;
use super::schema::File;
use crate::files::console::show;
use crate::files::write_bytes;

/// Start a project: a manifest, tolerances and a GitHub workflow that run as written
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate init")]
pub struct Args {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<Ending> {
    let workflow = include_str!("../../templates/workflow.yml")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    let files = [
        ("ulpgate.toml", include_str!("../../templates/manifest.toml").into()),
        ("tolerances.toml", include_str!("../../templates/tolerances.toml").into()),
        ("cases/first.clip.toml", include_str!("../../templates/first.clip.toml").into()),
        ("schemas/ulpgate.schema.json", File::Manifest.schema()),
        ("schemas/tolerances.schema.json", File::Tolerances.schema()),
        (".github/workflows/ulpgate.yml", workflow),
    ]
    .map(|(name, content)| (folder.join(name), content));
    let taken = files.iter().filter(|(path, _)| path.symlink_metadata().is_ok());
    let taken: Vec<_> = taken.map(|(path, _)| path.display().to_string()).collect();
    ensure!(
        taken.is_empty(),
        "nothing was written, because `init` never overwrites and these exist: {}",
        taken.join(", ")
    );
    for (path, content) in files {
        write_bytes(&path, content)?;
        show!("wrote {}", path.display());
    }
    show!("Try `ulpgate run` in that folder, then put your own engine into ulpgate.toml.");
    Ok(Ending::Done)
}
