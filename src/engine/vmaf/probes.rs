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
use crate::process::reads::is_library;

const PATIENCE: Duration = Duration::from_secs(20);

/// Whether libvmaf is seen to have been built without vector code.
pub fn lacks_vector_code(code: &[PathBuf]) -> bool {
    const SUFFIXES: [&str; 3] = ["_avx2", "_avx512", "_neon"];
    /// In every libvmaf, and no more public than its vector functions.
    const WITNESS: &str = "vmaf_fex_psnr";
    /// No x86 code can use AVX without this instruction, which asks whether the system allows it.
    const XGETBV: &[u8] = b"\x0f\x01\xd0";
    let has_any = |path: &PathBuf| {
        let bytes = std::fs::read(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let defined = file.symbols().chain(file.dynamic_symbols()).filter(|s| !s.is_undefined());
        let names: Vec<_> = defined.filter_map(|symbol| symbol.name().ok()).collect();
        if names.iter().any(|name| name.trim_start_matches('_') == WITNESS) {
            return Some(names.iter().any(|name| SUFFIXES.iter().any(|it| name.contains(it))));
        }
        let is_libvmaf = holds(&bytes, b"VMAF_integer_feature_adm2_score\0");
        let is_x86 = file.architecture() == object::Architecture::X86_64;
        (is_libvmaf && is_x86).then(|| holds(&bytes, XGETBV))
    };
    code.iter().filter_map(has_any).reduce(|a, b| a || b) == Some(false)
}

pub fn holds(bytes: &[u8], part: &[u8]) -> bool {
    aho_corasick::AhoCorasick::new([part]).is_ok_and(|search| search.is_match(bytes))
}

/// The shared libvmaf that a program loads, or else the `vmaf` that it starts, or else itself.
pub fn libvmaf_of(program: &Launch) -> Vec<PathBuf> {
    let mut loaded = program.clone().arg("--help").libraries_in_use();
    if loaded.is_empty() {
        loaded = program.libraries_of(std::slice::from_ref(&program.program));
    }
    loaded.retain(|file| file.file_name().is_some_and(|it| it.to_string_lossy().contains("vmaf")));
    let (libraries, programs): (Vec<_>, _) = loaded.into_iter().partition(|it| is_library(it));
    let found = [libraries, programs].into_iter().find(|files| !files.is_empty());
    found.unwrap_or_else(|| vec![program.program.clone()])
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

/// The program's command for one frame that every extractor measures.
pub fn on_a_pattern(program: &Launch, folder: &Path) -> Result<Launch> {
    /// Some extractors crash on smaller frames.
    const SIDE: usize = 256;
    let frame = |step| (0..SIDE * SIDE * 3 / 2).map(|at| (at * step % 251) as u8).collect();
    on_clips(program, folder, SIDE, [3, 5].map(frame))
}

/// The extractors that the program says it cannot load. It names only the first, and then exits.
/// Any other trouble leaves the rest to be asked for, and so to show in their cells.
pub fn absent_extractors(program: &Launch, dialect: &Dialect) -> Vec<&'static str> {
    let mut absent = Vec::new();
    let mut attempt = || -> Result<()> {
        let folder = tempfile::tempdir()?;
        let mut launch = on_a_pattern(program, folder.path())?;
        if dialect.selects_backend {
            launch = launch.args(["--backend", "cpu"]);
        } else if dialect.has_gpumask {
            launch = launch.args(["--gpumask", EVERY_BIT]);
        }
        let mut open: Vec<_> = libvmaf::extractors().collect();
        while !open.is_empty() {
            let said =
                launch.clone().args(open.iter().flat_map(|name| ["--feature", name])).run()?;
            let mut lines = said.stderr.verbatim().lines().filter(|_| !said.exit.success());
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
