//! What a user's `vmaf` does not say of itself, found by looking at it or by trying it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use object::{Object, ObjectSymbol};

use crate::files::write_bytes;
use crate::formats::scores::{self, Score};
use crate::process::Launch;

const PATIENCE: Duration = Duration::from_secs(20);

/// Whether libvmaf was built with vector code; `None` if its symbols do not show.
pub fn has_vector_code(program: &Launch) -> Option<bool> {
    const SUFFIXES: [&str; 3] = ["_avx2", "_avx512", "_neon"];
    /// In every libvmaf, and no more public than its vector functions.
    const WITNESS: &str = "vmaf_fex_psnr";
    let in_file = |path: PathBuf| {
        let cache = object::ReadCache::new(std::fs::File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let defined = file.symbols().chain(file.dynamic_symbols()).filter(|s| !s.is_undefined());
        let names: Vec<_> = defined.filter_map(|symbol| symbol.name().ok()).collect();
        let is_vector = |name: &&str| SUFFIXES.iter().any(|suffix| name.contains(suffix));
        let is_libvmaf = names.iter().any(|name| name.trim_start_matches('_') == WITNESS);
        is_libvmaf.then(|| names.iter().any(is_vector))
    };
    in_file(program.program.clone()).or_else(|| libvmaf_of(program).into_iter().find_map(in_file))
}

/// The shared libvmaf that a program loads.
fn libvmaf_of(program: &Launch) -> Vec<PathBuf> {
    if cfg!(windows) {
        let beside = program.program.parent().into_iter().map(Path::to_owned);
        let folders = beside.chain(program.library_path.iter().cloned());
        return folders
            .flat_map(|at| ["libvmaf.dll", "vmaf.dll"].map(|dll| at.join(dll)))
            .collect();
    }
    let ldd = Launch { program: "ldd".into(), ..program.clone() }.arg(&program.program);
    let listing = ldd.timeout(PATIENCE).run().map(|said| said.stdout.text).unwrap_or_default();
    let path = |line: &str| {
        let (name, rest) = line.split_once(" => ")?;
        name.contains("vmaf").then_some(rest.rsplit_once(" (")?.0.into())
    };
    listing.lines().filter_map(path).collect()
}

/// Whether the second frame of an odd-sized 4:2:0 clip is read from where it starts.
pub fn reads_odd_sizes(program: &Launch) -> bool {
    const SIDE: usize = 19;
    let attempt = || -> Result<bool> {
        let folder = tempfile::tempdir()?;
        let mut launch = program.clone().timeout(PATIENCE);
        // The luma is the same, so its score moves only if chroma is taken for it.
        for (flag, chroma) in [("--reference", 0), ("--distorted", 255)] {
            let frame = [vec![128; SIDE * SIDE], vec![chroma; 2 * SIDE.div_ceil(2).pow(2)]];
            let path = folder.path().join(&flag[2..]).with_extension("yuv");
            write_bytes(&path, frame.concat().repeat(2))?;
            launch = launch.arg(flag).arg(path);
        }
        let (side, log) = (SIDE.to_string(), folder.path().join("scores.json"));
        launch = launch.args(["--width", &side, "--height", &side, "--pixel_format", "420"]);
        launch = launch.args(["--bitdepth", "8", "--feature", "psnr", "--no_prediction"]);
        launch.args(["--json", "--output"]).arg(&log).run()?;
        let luma = scores::read(&log)?.metrics.swap_remove("psnr_y").unwrap_or_default();
        Ok(matches!(luma[..], [Score::Number(first), Score::Number(second)] if first == second))
    };
    attempt().unwrap_or(false)
}

/// The card that CUDA gives the program, as far as `nvidia-smi` shows. libvmaf never names it.
pub fn cuda_device(program: &Launch) -> Option<String> {
    let ask = Launch { program: "nvidia-smi".into(), ..program.clone() };
    let ask = ask.args(["--query-gpu=name", "--format=csv,noheader"]).timeout(PATIENCE);
    let said = ask.run().ok().filter(|said| said.exit.success())?.stdout.text;
    // CUDA numbers cards in another order, so of unlike cards it may be any.
    let names: BTreeSet<_> = said.lines().map(str::trim).filter(|name| !name.is_empty()).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(" or "))
}
