//! `ulpgate init`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Ending;
use super::schema::File;
use crate::files::console::show;
use crate::files::write_bytes;

/// The repository and commit of the action, which only a release build knows.
const ACTION: Option<&str> = option_env!("ULPGATE_ACTION");
const PLACEHOLDER: &str = "REPLACE-WITH-OWNER/ulpgate@REPLACE-WITH-COMMIT";
const WORKFLOW: &str = ".github/workflows/ulpgate.yml";
const CLIP: &str = include_str!("../../templates/first.clip.toml");

/// Start a project: a manifest, tolerances and a GitHub workflow that run as written
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate init")]
pub struct Args {
    /// The project's folder, which may be a libvmaf or a llama.cpp
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

struct Start {
    manifest: String,
    tolerances: &'static str,
    cases: Vec<(String, String)>,
    /// The workflow's line before the gate.
    set_up: &'static str,
    advice: &'static str,
}

pub fn run(Args { folder }: Args) -> Result<Ending> {
    let start = of_libvmaf(&folder).or_else(|| of_llama_cpp(&folder)).unwrap_or_else(of_any_engine);
    let action = format!("{} # v{}", ACTION.unwrap_or(PLACEHOLDER), env!("CARGO_PKG_VERSION"));
    let workflow = include_str!("../../templates/workflow.yml")
        .replace("@ACTION@", &action)
        .replace("@SET_UP@", &format!("      {}", start.set_up));
    let files = [
        ("ulpgate.toml", start.manifest),
        ("tolerances.toml", start.tolerances.into()),
        ("schemas/ulpgate.schema.json", File::Manifest.schema()),
        ("schemas/tolerances.schema.json", File::Tolerances.schema()),
        (WORKFLOW, workflow),
    ];
    let cases = start.cases.into_iter().map(|(name, text)| (folder.join("cases").join(name), text));
    let files = Vec::from_iter(
        files.map(|(name, text)| (folder.join(name), text)).into_iter().chain(cases),
    );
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
    show!("{}", start.advice);
    if ACTION.is_none() {
        show!("This ulpgate is no release build, and does not know its own address. So {WORKFLOW}");
        show!("has the placeholder {PLACEHOLDER}, which you must replace.");
    }
    Ok(Ending::Done)
}

fn of_any_engine() -> Start {
    Start {
        manifest: include_str!("../../templates/manifest.toml").into(),
        tolerances: include_str!("../../templates/tolerances.toml"),
        cases: vec![("first.clip.toml".into(), CLIP.into())],
        set_up: "# Add the steps that install your compiler and drivers here.",
        advice: "Try `ulpgate run` in that folder, then put your own engine into ulpgate.toml.",
    }
}

fn of_libvmaf(folder: &Path) -> Option<Start> {
    let is_it = |it: &&str| {
        ["meson.build", "include/libvmaf/libvmaf.h"]
            .iter()
            .all(|file| folder.join(it).join(file).exists())
    };
    let sources = ["libvmaf", "core", "."].into_iter().find(is_it)?;
    let build = format!(
        r#"[
    ["meson", "setup", "build-ulpgate", "{sources}", "--buildtype=release", "-Denable_float=true", "-Denable_tests=false", "-Denable_docs=false"],
    ["meson", "compile", "-C", "build-ulpgate"],
]"#
    );
    Some(Start {
        manifest: include_str!("../../templates/libvmaf.toml").replace("@BUILD@", &build),
        tolerances: include_str!("../../templates/libvmaf-tolerances.toml"),
        // Some extractors refuse a smaller clip.
        cases: vec![(
            "first.clip.toml".into(),
            CLIP.replace("= 176", "= 576").replace("= 144", "= 324"),
        )],
        set_up: "- run: sudo apt-get update && sudo apt-get install --yes meson ninja-build nasm xxd",
        advice: "This is a libvmaf. `ulpgate run` in that folder builds it with Meson, and gates it.",
    })
}

fn of_llama_cpp(folder: &Path) -> Option<Start> {
    let recipe = |name| {
        let text = format!(
            "version = 1\narchitecture = \"{name}\"\ntypes = [\"Q8_0\", \"Q4_K\", \"F16\"]\n"
        );
        (format!("{name}.model.toml"), text)
    };
    ["include/llama.h", "CMakeLists.txt"].iter().all(|file| folder.join(file).exists()).then(|| Start {
        manifest: include_str!("../../templates/llama-cpp.toml").into(),
        tolerances: include_str!("../../templates/llama-cpp-tolerances.toml"),
        cases: ["llama", "qwen3moe", "mamba", "bert"].map(recipe).into(),
        set_up: "# Add the steps that install your device's compiler and drivers here.",
        advice: "This is a llama.cpp. `ulpgate run` in that folder builds it with CMake, and gates it.",
    })
}
