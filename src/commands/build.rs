//! `ulpgate build`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use super::Ending;
use super::flags::common;
use crate::build::plan::{Plan, Style};
use crate::build::{self, Engines, Request, prebuilt};
use crate::config::Manifest;
use crate::engine::bundled::flags::BuildFlags;
use crate::files::console::{self, show};
use crate::gate::work::suite::with_manifest;
use crate::process::Launch;

/// The flags of a command that takes nothing from the manifest but its `[bundled]` table.
#[derive(clap::Args)]
pub struct ProjectFlags {
    /// The manifest whose `[bundled]` table applies [default: the nearest ulpgate.toml]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    build: BuildFlags,
}

impl ProjectFlags {
    pub fn manifest_file(&self) -> Result<Option<PathBuf>> {
        self.manifest.clone().map_or_else(Manifest::nearest, |path| Ok(Some(path)))
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        self.manifest_file()?.map(|path| Manifest::load(&path)).transpose()
    }

    pub fn request(&self) -> Result<Request> {
        Ok(match self.manifest()? {
            Some(manifest) => with_manifest(self.build.request(), &manifest),
            None => self.build.request(),
        })
    }
}

/// Build the bundled engines
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate build --provision --out engines")]
#[command(mut_args = common(&["provision", "out", "no_sycl", "sycl_targets", "dry_run", "json"]))]
pub struct Args {
    /// Copy the programs to this folder, for `--engines` on another machine
    #[arg(long, value_name = "DIR", conflicts_with = "engines")]
    out: Option<PathBuf>,
    /// Build only the scalar and cpu backends
    #[arg(long, conflicts_with_all = ["sanitize", "dry_run", "provision"])]
    no_sycl: bool,
    /// Build the kernels with the device address sanitizer
    #[arg(long, conflicts_with = "engines")]
    sanitize: bool,
    /// Print the commands that build the SYCL library, and run none
    #[arg(long, conflicts_with_all = ["out", "engines"])]
    dry_run: bool,
    /// The platform to plan for, such as x86_64-pc-windows-msvc [default: this one]
    #[arg(long, value_name = "TRIPLE", requires = "dry_run", value_parser = style_of)]
    target: Option<Style>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ProjectFlags,
}

fn style_of(target: &str) -> Result<Style> {
    match target {
        "x86_64-unknown-linux-gnu" | "linux" => Ok(Style::Gnu),
        "x86_64-pc-windows-msvc" | "windows" => Ok(Style::Msvc),
        _ => bail!("the targets are x86_64-unknown-linux-gnu and x86_64-pc-windows-msvc"),
    }
}

pub fn run(args: Args) -> Result<Ending> {
    let mut request = args.flags.request()?;
    request.sycl = !args.no_sycl;
    request.variant.sanitize = args.sanitize;
    if args.dry_run {
        print_plan(&build::dry_run(&request, args.target.unwrap_or(Style::HOST))?, args.json)?;
        return Ok(Ending::Done);
    }
    let mut engines = build::engines(&request)?;
    if let (true, Err(why)) = (request.sycl, &engines.sycl) {
        bail!("{why}; --no-sycl builds only the scalar and cpu backends");
    }
    if let Some(folder) = &args.out {
        engines = prebuilt::write(folder, &engines, &request)?;
    }
    print_engines(&engines, &args)?;
    Ok(Ending::Done)
}

fn print_plan(plan: &Plan, json: bool) -> Result<()> {
    if json {
        let plan = json!({"schema_version": 1, "plan": serde_json::to_value(plan)?});
        console::print(format!("{plan:#}\n"));
        return Ok(());
    }
    for step in plan.steps() {
        show!("{}", Launch::new(&step.program).args(&step.args).command_line());
    }
    for folder in &plan.runtime_folders {
        show!("# on the engine's library path: {}", folder.display());
    }
    Ok(())
}

fn print_engines(engines: &Engines, args: &Args) -> Result<()> {
    let sycl = engines.sycl.as_ref().ok();
    if args.json {
        let text = |path: &Path| path.display().to_string();
        let sycl = sycl.map(|sycl| {
            let env =
                sycl.env.iter().map(|(name, value)| (text(name.as_ref()), text(value.as_ref())));
            json!({
                "library": text(&sycl.library),
                "identity": sycl.identity,
                "env": env.collect::<indexmap::IndexMap<_, _>>(),
                "library_path": sycl.library_path.iter().map(|at| text(at)).collect::<Vec<_>>(),
            })
        });
        let built = json!({"schema_version": 1, "engine": text(&engines.program), "sycl": sycl});
        console::print(format!("{built:#}\n"));
        return Ok(());
    }
    show!("engine        {}", engines.program.display());
    let Some(sycl) = sycl else {
        show!("SYCL library  none (--no-sycl)");
        return Ok(());
    };
    show!("SYCL library  {}\nbuilt by      {}", sycl.library.display(), sycl.identity);
    if args.out.is_some() {
        show!("needs         {}", prebuilt::NEEDS);
    }
    Ok(())
}
