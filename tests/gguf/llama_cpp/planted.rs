//! Each fault of `faults.cpp` is named at its node.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Folder, newer};
use crate::common::run;

/// The library that plants the faults.
pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        // LD_PRELOAD cannot name a path with a space.
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gguf/llama_cpp/faults.cpp");
        let partial = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut compiler = Command::new("c++");
        compiler.args(["-shared", "-fPIC", "-I", &format!("{}/include", newer()), source, "-o"]);
        run(compiler.arg(partial.path())).exits(0);
        partial.persist(&library).unwrap();
        library
    });
    &LIBRARY
}

/// A project whose backend `port` is `device` with `fault`, beside a clean CPU.
fn with_fault(device: &str, fault: &str) -> Folder {
    let (folder, prefix, library) = (Folder::new(), newer(), library());
    let manifest = format!(
        "version = 1\n[backend.CPU]\nggml = '{prefix}'\n\
         [backend.port]\nggml = '{prefix}'\nmode = '{device}'\n\
         env = {{ LD_PRELOAD = '{}', FAULT = '{fault}' }}\n\
         [[case]]\nname = 'tiny'\ngguf = 'model.gguf'\nfeatures = ['logits']\n",
        library.display()
    );
    folder.write("ulpgate.toml", &manifest);
    folder
}

/// Checks that only `op` is blamed, first at `node`, and that its file fails alone only with the
/// fault. Returns what the run printed.
fn blames(fault: &str, op: &str, node: &str) -> crate::common::Ran {
    let folder = with_fault("CPU", fault);
    let (ran, cells) = folder.report("run --html-out page.html", 1);
    let page = std::fs::read_to_string(folder.0.path().join("page.html")).unwrap();
    assert!(page.contains(&format!("class=\"fail first\" title=\"{op}, layer 0:")), "{page}");
    let blamed: Vec<&Value> = cells.iter().filter(|it| !it["divergence"].is_null()).collect();
    let [cell] = blamed[..] else { panic!("{}", ran.stdout) };
    assert_eq!([&cell["feature"], &cell["backend_b"]], [op, "port"], "{}", ran.stdout);
    let found = &cell["divergence"];
    assert_eq!(found["node"]["result"]["name"], node, "{}", ran.stdout);
    assert_eq!(found["node"]["layer"], 0);

    let file = found["reproducer"].as_str().unwrap();
    let sources = found["node"]["sources"].as_array().unwrap().iter();
    let uncut: u64 = sources.map(|source| source["strides"][3].as_u64().unwrap()).sum();
    let size = folder.0.path().join(file).metadata().unwrap().len();
    // A fused product keeps all its weights.
    assert!(size < uncut * 2 / 3 || op.starts_with("MUL_MAT+"), "{}", ran.stdout);
    let mut replay = Command::new("sh");
    replay.args(["-c", found["replay"].as_str().unwrap()]).env_remove("CARGO_MANIFEST_DIR");
    run(replay.current_dir(folder.0.path())).exits(1).says(op);
    folder.run(&format!("diff --gguf {file} --ggml {} --backends CPU", newer())).exits(0);
    shows_it_alone(&folder, file, fault);
    ran
}

/// The C++ program beside a reproducer fails with the fault, and only with it.
fn shows_it_alone(folder: &Folder, file: &str, fault: &str) {
    let (prefix, mut compiler) = (newer(), Command::new("c++"));
    compiler.args(["-std=c++17", &file.replace(".gguf", ".cpp"), "-lggml", "-lggml-base"]);
    compiler.args([format!("-I{prefix}/include"), format!("-L{prefix}/lib")]);
    compiler.args([&format!("-Wl,-rpath,{prefix}/lib"), "-Wl,--allow-shlib-undefined"]);
    run(compiler.current_dir(folder.0.path())).exits(0);
    for (fault, status, word) in [(fault, 1, "wrong"), ("none", 0, "right")] {
        let mut program = Command::new(folder.0.path().join("a.out"));
        program.args([file, "CPU"]).env("LD_PRELOAD", library()).env("FAULT", fault);
        run(program.current_dir(folder.0.path())).exits(status).says(word);
    }
}

impl Folder {
    fn replace(&self, old: &str, new: &str) {
        let manifest = std::fs::read_to_string(self.0.path().join("ulpgate.toml")).unwrap();
        assert!(manifest.contains(old));
        self.write("ulpgate.toml", &manifest.replace(old, new));
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_library_with_no_fault_passes() {
    with_fault("CPU", "none").run("run").exits(0);
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_tail_column_two_percent_off_in_one_type() {
    blames("tail", "MUL_MAT.Q4_K", "Vcur-0").says("all from [0, 15, 0, 0]");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_rope_position_off_by_one_which_the_logits_cannot_show() {
    blames("rope", "ROPE.F32", "Qcur-0").never_says("FAIL tiny / logits / CPU vs port");
}

#[test]
#[ignore = "needs llama.cpp"]
fn an_ignored_mask() {
    blames("mask", "SOFT_MAX.F32", "kq_soft_max-0");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_fault_only_in_a_fused_pair() {
    blames("fused", "RMS_NORM+MUL.F32", "attn_norm-0").says("wrong when fused with `norm-0`");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_fused_kernel_is_held_to_the_bounds_of_its_nodes() {
    with_fault("CPU", "soundly-fused").run("run").exits(0).says("MUL_MAT+ADD.F32");
    blames("five-percent", "MUL_MAT+ADD.F32", "ffn_inp-0").says("of the bounds of its nodes");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_write_beside_a_result_on_either_side() {
    blames("after", "SWIGLU.F32", "ffn_swiglu-0").says("up to 4 bytes past the end");
    blames("before", "SWIGLU.F32", "ffn_swiglu-0").says("up to 4 bytes before the start");
}

#[test]
#[ignore = "needs llama.cpp"]
fn products_that_are_kept_in_f16() {
    let ran = with_fault("CPU", "halves").run("run");
    ran.exits(1).says("MUL_MAT.F16 / f64 vs port").says("of the bound for 16-bit activations");
}

#[test]
#[ignore = "needs llama.cpp"]
fn each_default_way_reaches_a_fault_that_the_others_do_not() {
    for (fault, way, check) in [
        ("position", "single=2", "ways / one batch"),
        ("reused", "single=5:threads=3", "fusion / unfused"),
        ("threads", "single=5:threads=3", "SOFT_MAX.F32 / f64"),
        ("sequences", "single=1:sequences=3", "SOFT_MAX.F32 / f64"),
        ("unified", "single=1:sequences=2:unified=on:flash=on", "FLASH_ATTN_EXT.F16 / f64"),
        ("shift", "shift=on", "ROPE.F16 / f64"),
        ("long", "single=2:past=512:flash=on", "FLASH_ATTN_EXT.F16 / f64"),
    ] {
        let folder = with_fault("CPU", fault);
        folder.replace("features = ['logits']\n", "");
        let words = "run --backends port --jobs 1 --features";
        folder
            .run(&format!("{words} logits={way}"))
            .exits(1)
            .says(&format!("logits={way} / {check} vs port"));
        folder.run(&format!("{words} logits=ubatch=7")).exits(0);
    }
    let folder = with_fault("CPU", "lora");
    folder.replace("'logits'", "'logits=lora=on'");
    folder.run("run").exits(1).says("lora_b");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_node_with_no_twin_is_compared_with_another_device_or_fails_the_run() {
    let folder = with_fault("CPU", "parameter");
    folder
        .run("run")
        .exits(0)
        .says("no f64 twin knows its parameter 7, so it is compared with Vulkan0");
    let mut alone = folder.command("run");
    run(alone.env("GGML_VK_VISIBLE_DEVICES", ""))
        .exits(1)
        .says("nothing judged node")
        .says("`norm-0`");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_baseline_fails_a_backend_whose_arithmetic_got_coarser_and_not_finer() {
    let folder = with_fault("CPU", "finer");
    folder.run("bless").exits(0);
    folder.run("run").exits(0);
    folder.replace("'finer'", "'none'");
    folder
        .run("run")
        .exits(1)
        .says("MUL_MAT.Q8_0 / baseline vs port")
        .says("got coarser: from f32");
    folder.run("bless").exits(0);
    folder.replace("'none'", "'finer'");
    folder.run("run").exits(0);
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_crash_names_its_node() {
    with_fault("CPU", "crash").run("run").exits(1).says("SIGABRT").says("`kq_soft_max-0`");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_silent_fallback_fails_until_it_is_allowed() {
    let folder = with_fault("Vulkan0", "fallback");
    folder.run("run").exits(1).says("Vulkan0 fell back to CPU, first at").says("`kq_soft_max-0`");
    folder.run("run --allow-fallback SOFT_MAX").exits(0).says("on CPU (GET_ROWS, SOFT_MAX)");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_baseline_catches_a_change_and_is_never_taken_from_a_faulty_reference() {
    let folder = with_fault("CPU", "rope");
    folder.run("bless --backends port").exits(1).says("refused tiny / logits");
    folder.run("bless").exits(0).says("1 new");
    folder.run("run --backends CPU").exits(0).says("baseline vs CPU");
    let path = folder.0.path().join("ulpgate.toml");
    folder.write("ulpgate.toml", &(std::fs::read_to_string(path).unwrap() + "tokens = 15\n"));
    folder.run("run --backends CPU").exits(1).says("ERROR tiny / logits / baseline vs CPU");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_run_against_a_revision_dates_a_fault() {
    let folder = with_fault("CPU", "mask");
    let faulty = std::fs::read_to_string(folder.0.path().join("ulpgate.toml")).unwrap();
    let manifest = faulty.replace(&format!("ggml = '{}'", newer()), "ggml = 'prefix'");
    // As a build would, it gives each tree libraries of its own.
    let build = format!(
        "build = [['cp', '-rsuT', '{0}', 'prefix'], \
         ['cp', '--remove-destination', '{0}/lib/libggml-cpu.so.0', 'prefix/lib']]\nggml =",
        newer()
    );
    let manifest = manifest.replace("ggml =", &build);
    folder.write("ulpgate.toml", &manifest.replace("'mask'", "'none'"));
    for step in ["init", "add .", "-c user.name=t -c user.email=t@example.com commit -m sound"] {
        run(Command::new("git").args(step.split(' ')).current_dir(folder.0.path())).exits(0);
    }
    folder.write("ulpgate.toml", &manifest);
    let ran = folder.run("run --against HEAD");
    ran.exits(1).says("CPU@HEAD vs CPU").says("new failure: it passed at HEAD");
    ran.never_says("today was compared with today");

    folder.replace("'mask'", "'finer'");
    let commit = "-c user.name=t -c user.email=t@example.com commit -m finer ulpgate.toml";
    run(Command::new("git").args(commit.split(' ')).current_dir(folder.0.path())).exits(0);
    folder.replace("'finer'", "'none'");
    folder.run("run --against HEAD").exits(1).says("port@HEAD vs port").says("got coarser");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_sweep_finds_a_fault_and_is_quiet_without_one() {
    let words = "sweep --gguf model.gguf --seed 1 --cases 4";
    with_fault("CPU", "rope").run(words).exits(1).says("ROPE");
    with_fault("CPU", "none").run(words).exits(0);
}
