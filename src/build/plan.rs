//! The commands that build the SYCL library, as data. What `--dry-run` prints is what a build runs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Request;
use super::sources::ROOT;
use super::toolchain::Toolchain;

/// How a toolchain spells its options.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    /// `icpx`, which also links.
    Gnu,
    /// `icx-cl` and `link.exe`.
    Msvc,
}

impl Style {
    pub const HOST: Self = if cfg!(windows) { Self::Msvc } else { Self::Gnu };

    pub fn compiler(self) -> &'static str {
        self.pick("icpx", "icx-cl")
    }

    pub fn library(self) -> &'static str {
        self.pick("libulpgate_sycl.so", "ulpgate_sycl.dll")
    }

    fn pick<T>(self, gnu: T, msvc: T) -> T {
        match self {
            Self::Gnu => gnu,
            Self::Msvc => msvc,
        }
    }
}

/// The Arc cards and Arc graphics that a Windows build is compiled for ahead of time.
const ARC_DEVICES: [&str; 6] = ["dg2-g10", "dg2-g11", "mtl-h", "lnl-m", "bmg-g21", "bmg-g31"];

/// How the names of Intel GPUs begin in `ocloc`, as opposed to the compiler's own targets.
const GPU_FAMILIES: [&str; 14] = [
    "acm", "adl", "arl", "ats", "bmg", "dg1", "dg2", "lnl", "mtl", "ptl", "pvc", "rpl", "tgl", "xe",
];

/// How those of the user's flags begin that the host link needs too.
const LINKER_FLAGS: [&str; 6] = ["-static-", "-L", "-l", "-Wl,", "--gcc-", "--sysroot="];

#[derive(Debug, Serialize)]
pub struct Plan {
    pub style: Style,
    pub compile: Vec<Step>,
    /// Makes the object that registers the kernels. A plain linker would not.
    pub device_link: Option<Step>,
    pub link: Step,
    /// What goes on the engine's library path.
    pub runtime_folders: Vec<PathBuf>,
}

/// One command. It runs in a folder of its own, so its paths say nothing about this machine.
#[derive(Debug, Serialize)]
pub struct Step {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub inputs: Vec<String>,
    pub output: String,
}

impl Plan {
    pub fn new<'a>(
        style: Style,
        toolchain: &Toolchain,
        units: impl Iterator<Item = &'a str>,
        request: &Request,
    ) -> Result<Self> {
        ensure!(
            !(request.variant.sanitize && style == Style::Msvc),
            "DPC++ has the device sanitizer only on Linux"
        );
        let object = |stem: &str| format!("{stem}.{}", style.pick("o", "obj"));
        let common = [toolchain.flags.clone(), common_flags(style, request)].concat();
        let (targets, ahead_of_time) = target_flags(style, &request.sycl_targets);
        let compiler_step = |own: &[String], inputs: Vec<String>, output: String| {
            // Not /Fo, which icx-cl refuses when a device link has several inputs.
            let to = vec!["-o".into(), output.clone()];
            let args = [&common, &targets, own, &request.sycl_flags, &inputs, &to].concat();
            Step { program: toolchain.compiler.clone(), args, inputs, output }
        };

        let to_object = words(style.pick("-std=c++20 -c -I", "/std:c++20 /utf-8 /c /I"));
        let to_object = [to_object, vec![ROOT.into()]].concat();
        let compile: Vec<_> = units
            .map(|unit| {
                let source = format!("{ROOT}/{unit}");
                let output = object(source.trim_end_matches(".cpp"));
                compiler_step(&to_object, vec![source], output)
            })
            .collect();
        let mut objects: Vec<_> = compile.iter().map(|step| step.output.clone()).collect();

        let to_images = [words("-fsycl-link"), ahead_of_time].concat();
        let device_link = (!request.variant.skip_device_link)
            .then(|| compiler_step(&to_images, objects.clone(), object("device_images")));
        objects.extend(device_link.iter().map(|step| step.output.clone()));

        let link = link(style, toolchain, objects, &request.sycl_flags);
        Ok(Self { style, compile, device_link, link, runtime_folders: toolchain.runtime.clone() })
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.compile.iter().chain(&self.device_link).chain([&self.link])
    }
}

/// What compiling and the device link have in common. The floating-point flags must be given to
/// both, and in this order: the precise model turns contraction back on.
fn common_flags(style: Style, request: &Request) -> Vec<String> {
    let mut flags = words(style.pick("-O2 -fPIC", "/nologo /O2 /EHsc /MD"));
    flags.extend(words("-fsycl -fsycl-device-code-split=per_source"));
    // icx-cl would drop a misspelt floating-point flag with a mere warning.
    flags.extend(words("-Werror=unknown-argument -Wno-overriding-option"));
    if request.variant.fast_math {
        flags.extend(words(style.pick("-ffast-math -ffp-contract=fast", "/fp:fast /Qfma")));
    } else {
        flags
            .extend(words(style.pick("-fp-model=precise -ffp-contract=off", "/fp:precise /Qfma-")));
        flags.extend(words("-foffload-fp32-prec-div -foffload-fp32-prec-sqrt"));
    }
    if request.variant.sanitize {
        flags.extend(words("-O1 -g -fdebug-compilation-dir=. -Xarch_device -fsanitize=address"));
    }
    if !request.sycl_flags.is_empty() {
        // Each of the user's flags goes to both steps, and may mean something to only one.
        flags.push("-Wno-unused-command-line-argument".into());
    }
    flags
}

/// The flag that names the targets, and the device link's flags for compiling ahead of time.
fn target_flags(style: Style, wanted: &[String]) -> (Vec<String>, Vec<String>) {
    let mut wanted: Vec<_> = wanted.iter().map(String::as_str).collect();
    if wanted.is_empty() {
        wanted.extend(style.pick(&["spir64"][..], &ARC_DEVICES));
    }
    let (devices, mut targets): (Vec<_>, Vec<_>) = wanted
        .into_iter()
        .partition(|name| GPU_FAMILIES.iter().any(|family| name.starts_with(family)));
    let mut backend = Vec::new();
    if !devices.is_empty() {
        // SPIR-V stays in, for the devices that are not on the list.
        targets.retain(|target| !["spir64_gen", "spir64"].contains(target));
        targets.splice(0..0, ["spir64_gen", "spir64"]);
        // Code for a list of GPUs is slow to make and large.
        backend = words("-fsycl-max-parallel-link-jobs=8 --offload-compress");
        backend.push("-Xsycl-target-backend=spir64_gen".into());
        backend.push(format!("-device {}", devices.join(",")));
    }
    (vec![format!("-fsycl-targets={}", targets.join(","))], backend)
}

/// The host link, without `-fsycl`: that would link the device code a second time.
fn link(style: Style, toolchain: &Toolchain, inputs: Vec<String>, user_flags: &[String]) -> Step {
    let output = String::from(style.library());
    let libraries = toolchain.libraries.display();
    let (program, args) = match style {
        Style::Gnu => {
            let options = [toolchain.flags.clone(), words("-shared -Wl,--no-undefined")].concat();
            let mut rest = words("-lsycl -lsycl-devicelib-host -Xlinker -rpath -Xlinker");
            rest.extend([libraries.to_string(), "-o".into(), output.clone()]);
            let for_linker = |flag: &&String| LINKER_FLAGS.iter().any(|s| flag.starts_with(s));
            rest.extend(user_flags.iter().filter(for_linker).cloned());
            (toolchain.compiler.clone(), [options, inputs.clone(), rest].concat())
        }
        Style::Msvc => {
            // 4078 warns of the offload sections, which share a name and differ in attributes.
            let mut options = words("/NOLOGO /DLL /IGNORE:4078");
            options.extend([format!("/LIBPATH:{libraries}"), format!("/OUT:{output}")]);
            (microsoft_linker(), [options, inputs.clone()].concat())
        }
    };
    Step { program, args, inputs, output }
}

/// The `link.exe` beside `cl.exe`: Git for Windows puts an unrelated one on the path.
fn microsoft_linker() -> PathBuf {
    which::which("cl.exe").as_deref().unwrap_or(Path::new("cl.exe")).with_file_name("link.exe")
}

fn words(flags: &str) -> Vec<String> {
    flags.split(' ').map(String::from).collect()
}
