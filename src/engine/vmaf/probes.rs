//! What a user's `vmaf` does not say of itself, found by looking at it or by trying it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use object::{Object, ObjectSymbol};
use ulpgate_formats::scores::{self, Score};

use super::dialect::{Dialect, NO_SUCH_EXTRACTOR};
use super::program::EVERY_BIT;
use crate::engine::libvmaf;
use crate::files::write_bytes;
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
pub fn libvmaf_of(program: &Launch) -> Vec<PathBuf> {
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

/// The program's command for two raw 8-bit 4:2:0 clips of square frames, which it writes.
fn on_clips(program: &Launch, folder: &Path, side: usize, clips: [Vec<u8>; 2]) -> Result<Launch> {
    let mut launch = program.clone().timeout(PATIENCE);
    for (flag, clip) in ["--reference", "--distorted"].into_iter().zip(clips) {
        let path = folder.join(&flag[2..]).with_extension("yuv");
        write_bytes(&path, clip)?;
        launch = launch.arg(flag).arg(path);
    }
    let side = side.to_string();
    launch = launch.args(["--width", &side, "--height", &side, "--pixel_format", "420"]);
    Ok(launch.args(["--bitdepth", "8", "--no_prediction"]))
}

/// The extractors that the program says it cannot load. It names only the first, and then exits.
/// Any other trouble leaves the rest to be asked for, and so to show in their cells.
pub fn absent_extractors(program: &Launch, dialect: &Dialect) -> Vec<&'static str> {
    /// Some extractors crash on smaller frames.
    const SIDE: usize = 256;
    let mut absent = Vec::new();
    let mut attempt = || -> Result<()> {
        let folder = tempfile::tempdir()?;
        let frame = |step| (0..SIDE * SIDE * 3 / 2).map(|at| (at * step % 251) as u8).collect();
        let mut launch = on_clips(program, folder.path(), SIDE, [3, 5].map(frame))?;
        if dialect.selects_backend {
            launch = launch.args(["--backend", "cpu"]);
        } else if dialect.has_gpumask {
            launch = launch.args(["--gpumask", EVERY_BIT]);
        }
        let mut open: Vec<_> = libvmaf::extractors().collect();
        while !open.is_empty() {
            let said =
                launch.clone().args(open.iter().flat_map(|name| ["--feature", name])).run()?;
            let mut lines = said.stderr.text.lines().filter(|_| !said.exit.success());
            let name = lines.find_map(|line| Some(line.split_once(NO_SUCH_EXTRACTOR)?.1));
            let name = name.map(|name| name.trim_matches([':', ' ']));
            let Some(place) = open.iter().position(|&known| Some(known) == name) else { break };
            absent.push(open.remove(place));
        }
        Ok(())
    };
    _ = attempt();
    absent
}

/// Whether the second frame of an odd-sized 4:2:0 clip is read from where it starts.
pub fn reads_odd_sizes(program: &Launch) -> bool {
    const SIDE: usize = 19;
    let attempt = || -> Result<bool> {
        let folder = tempfile::tempdir()?;
        // The luma is the same, so its score moves only if chroma is taken for it.
        let clip = |chroma| {
            [vec![128; SIDE * SIDE], vec![chroma; 2 * SIDE.div_ceil(2).pow(2)]].concat().repeat(2)
        };
        let log = folder.path().join("scores.json");
        let launch = on_clips(program, folder.path(), SIDE, [0, 255].map(clip))?;
        launch.args(["--feature", "psnr", "--json", "--output"]).arg(&log).run()?;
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
