//! Real builds of llama.cpp, clean and with planted faults. `ci/ggml` installs them.

mod planted;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use ulpgate_formats::files::write_atomically;
use ulpgate_ggml::model::Recipe;
use ulpgate_ggml::scenario::USUAL;

use crate::common::manual::Reader;
use crate::common::{Ran, read_json, run, ulpgate};

/// An installed llama.cpp. The newer has a Vulkan device.
fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, or run ci/ggml"))
}

fn newer() -> String {
    installed("ULPGATE_LLAMA_CPP")
}

/// A user's folder, with a small Llama in `model.gguf`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self::with(include_str!("../../../fixtures/llama.model.toml"))
    }

    fn with(recipe: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("my port").tempdir().unwrap();
        let recipe: Recipe = toml::from_str(recipe).unwrap();
        write_atomically(&folder.path().join("model.gguf"), |out| recipe.write(out)).unwrap();
        Self(folder)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = ulpgate(self.0.path());
        command.args(words.split(' '));
        command
    }

    fn run(&self, words: &str) -> Ran {
        run(&mut self.command(words))
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn report(&self, words: &str, status: i32) -> (Ran, Vec<Value>) {
        let ran = self.run(&format!("{words} --json-out report.json"));
        ran.exits(status);
        let cells = read_json(&self.0.path().join("report.json"))["cells"].take();
        (ran, serde_json::from_value(cells).unwrap())
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn every_op_of_the_generated_models_holds_to_f64_in_every_way_that_they_can_take() {
    let (ran, cells) = Folder::new().report(&format!("diff --ggml {} --backends CPU", newer()), 0);
    ran.says("llama.cpp gave this model no node of flash attention");
    ran.says("the model takes its whole input in one batch").says("judged on a sample");
    for cell in &cells {
        let is_a_decoder = !["mamba", "bert", "t5"].iter().any(|name| cell["case"] == *name);
        let is_owed =
            cell["within"] == "logits" || is_a_decoder && cell["within"] != "logits=shift=on";
        assert!(cell["status"] == "OK" || !is_owed, "{cell}");
    }
    for op in ["ROPE.F16", "MUL_MAT_ID.Q4_K", "SSM_SCAN.F32", "NORM.F32", "FLASH_ATTN_EXT.Q8_0"] {
        assert!(cells.iter().any(|it| it["feature"] == op && it["backend_a"] == "f64"), "{op}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn two_releases_are_compared_and_the_older_has_a_fault_that_no_node_shows() {
    let (folder, older) = (Folder::new(), installed("ULPGATE_OLDER_LLAMA_CPP"));
    let both = format!("diff --ggml {older} --ggml {} --backends CPU", newer());
    folder
        .run(&format!("{both} --gguf model.gguf"))
        .exits(0)
        .says("CPU@llama-7880 vs CPU@llama-9222");
    let twice = format!("diff --ggml {older} --ggml {older} --gguf model.gguf");
    folder.run(&twice).exits(2).says("one build");

    // Its Qwen3-Next leaves a wrong state after a batch.
    let ways = "logits=single=2,logits=single=1:flash=on:kv=q8_0";
    let (_, cells) =
        folder.report(&format!("run --ggml {older} --backends CPU --features {ways}"), 1);
    for cell in cells.iter().filter(|cell| cell["status"] != "SKIP") {
        let is_wrong = cell["case"] == "qwen3next" && cell["feature"] == "ways";
        assert_eq!(cell["status"], if is_wrong { "FAIL" } else { "OK" }, "{cell}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_way_that_did_not_happen_is_no_pass() {
    let words = format!("diff --gguf model.gguf --ggml {} --backends CPU --features", newer());
    let mamba = Folder::with(include_str!("../../../fixtures/mamba.model.toml"));
    mamba.run(&format!("{words} logits=flash=on")).exits(1).says("no node of flash attention");
    mamba.run(&format!("{words} logits=k=q8_0")).exits(1).says("no cache of Q8_0");
    mamba.run(&format!("{words} logits=ubatch=16")).exits(1).says("fits into one");
    mamba.run(&format!("{words} logits=offload=1")).exits(2).says("no backend is one");
}

#[test]
#[ignore = "needs llama.cpp"]
fn an_encoder_is_compared_by_its_embedding() {
    let folder = Folder::with(include_str!("../../../fixtures/bert.model.toml"));
    let words =
        format!("diff --gguf model.gguf --ggml {} --backends CPU BLAS --tokens 40", newer());
    let (_, cells) = folder.report(&words, 0);
    let metric = &cells.iter().find(|cell| cell["feature"] == "logits").unwrap()["metrics"][0];
    assert_eq!((&metric["name"], &metric["compared"]), (&"embeddings".into(), &256.into()));
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_near_tie_in_a_router_is_named_and_fails_no_sound_backend() {
    let folder = Folder::with(include_str!("../../../fixtures/qwen3moe.model.toml"));
    let words = format!("diff --gguf model.gguf --backends CPU --ggml {} --features", newer());
    let ran = folder.run(&format!("{words} logits=tokens=60:single=1:flash=on:kv=q8_0:seed=14"));
    ran.exits(0).says("ways / one batch vs CPU: a router's near-tie").says("for expert");
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_nodes_of_chosen_layers_and_tokens_are_dumped() {
    let folder = Folder::new();
    let words = format!("diff --gguf model.gguf --ggml {} --backends CPU --tokens", newer());
    let dump = |ids: &str, name: &str| {
        let way = "logits=dump=on:layers=1:positions=1-2";
        folder
            .run(&format!("{words} {ids} --features {way}"))
            .exits(0)
            .says("model-CPU.safetensors");
        let made = folder.0.path().join("ulpgate-findings/model-CPU.safetensors");
        fs::rename(made, folder.0.path().join(name)).unwrap();
        ulpgate_formats::tensor::open(&folder.0.path().join(name)).unwrap()
    };
    let tensors = dump("[5,9,200,7]", "a.safetensors");
    assert!(tensors.iter().all(|it| it.name.contains("-1") && it.shape[0] == 2));
    assert_eq!((&*tensors[0].name, &*tensors[tensors.len() - 1].name), ("norm-1", "l_out-1"));
    dump("5,9,200,8", "later.safetensors");
    dump("6,9,200,7", "earlier.safetensors");
    folder.run("compare a.safetensors later.safetensors").exits(0);
    folder.run("compare a.safetensors earlier.safetensors").exits(1).says("norm-1");
    folder.run(&format!("{words} 5,251 --features logits")).exits(1).says("no token 251");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_clean_vulkan_passes_and_is_credited_only_with_its_own_nodes() {
    let words = format!("diff --gguf model.gguf --ggml {} --backends CPU Vulkan0", newer());
    // Each further way has shaders of its own to compile.
    let ways = USUAL[..6].join(",");
    let (ran, cells) = Folder::new().report(&format!("{words} --features {ways}"), 0);
    ran.says("CPU (for Vulkan0)").says("ran on Vulkan0, ").says("on CPU (GET_ROWS)");
    ran.never_says("own bundled engines");
    let is_pair = |cell: &&Value| cell["backend_a"] == "CPU" && cell["backend_b"] == "Vulkan0";
    assert_eq!(cells.iter().filter(is_pair).count(), 6);
    let is_lookup = |cell: &Value| cell["feature"] == "GET_ROWS.Q8_0";
    assert!(!cells.iter().any(|cell| is_lookup(cell) && cell["backend_b"] == "Vulkan0"));
}

#[test]
#[ignore = "needs llama.cpp"]
fn nodes_that_go_to_blas_are_shown_as_its_and_a_device_that_ran_none_is_an_error() {
    let folder = Folder::new();
    let words = format!("diff --gguf model.gguf --ggml {} --features logits --backends", newer());
    folder.run(&format!("{words} CPU --tokens 40")).exits(0).says("on BLAS (MUL_MAT)");
    folder.run(&format!("{words} BLAS --tokens 40")).exits(0).says("nodes ran on BLAS");
    folder.run(&format!("{words} BLAS --allow-fallback *")).exits(1).says("BLAS ran nothing");
}

#[test]
#[ignore = "needs llama.cpp"]
fn any_shard_of_a_split_model_stands_for_the_whole() {
    let folder = Folder::new();
    let mut split = Command::new(Path::new(&newer()).join("bin/llama-gguf-split"));
    split.args(["--split-max-tensors", "8", "model.gguf", "part"]).current_dir(folder.0.path());
    run(&mut split).exits(0);
    let [whole, part] = ["model.gguf", "part-00002-of-00003.gguf"].map(|file| {
        let words = format!("diff --gguf {file} --backends CPU --features logits --ggml");
        let (_, cells) = folder.report(&format!("{words} {}", newer()), 0);
        Vec::from_iter(cells.into_iter().map(|mut cell| cell["metrics"].take()))
    });
    assert!(whole.len() > 10 && whole == part);
}

#[test]
#[ignore = "needs llama.cpp"]
fn doctor_lists_the_devices_and_a_missing_one_is_named() {
    let (folder, prefix) = (Folder::new(), newer());
    folder.run(&format!("doctor --ggml {prefix}")).says("Vulkan0: llvmpipe");
    folder.write("ulpgate.toml", &format!("version = 1\n[backend.CPU]\nggml = '{prefix}'\n"));
    folder.run("doctor").says("Vulkan0: llvmpipe");
    let words = format!("diff --gguf model.gguf --ggml {prefix}");
    folder.run(&format!("{words} --backends CPU Vulkan1")).exits(2).says("no device `Vulkan1`");
    let ran = folder.run(&format!("{words} --backends CPU --features logits --prompt Hello"));
    ran.exits(1).says("--tokens");
}

#[test]
#[ignore = "needs llama.cpp"]
fn two_backends_that_load_one_library_for_one_device_are_refused() {
    let (folder, prefix) = (Folder::new(), newer());
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        run(shell.args(["-ec", script, "sh", &prefix]).current_dir(folder.0.path())).exits(0);
    };
    let gate = |second: &str| {
        let manifest = format!(
            "version = 1\n[backend.CPU]\nggml = '{prefix}'\n[backend.new]\nmode = 'cpu'\n{second}\n\
             [[case]]\nname = 'tiny'\ngguf = 'model.gguf'\nfeatures = ['logits']\ntokens = 2\n"
        );
        folder.write("ulpgate.toml", &manifest);
        folder.run("run")
    };
    shell("ln -s \"$1\" link");
    gate("ggml = 'link'").exits(2).says("one build");
    gate(&format!("ggml = '{prefix}'\nlibrary_path = ['link']")).exits(2).says("one build");
    gate(&format!("ggml = '{prefix}'\nthreads = 1")).exits(0);

    // A copy is a build of its own, unless the loader takes a library of the other.
    shell(
        "mkdir -p copy/lib; cp -rs \"$1/include\" copy; ln -s \"$1\"/lib/*.so* copy/lib; \
         for name in llama ggml-base ggml-cpu; do \
         rm copy/lib/lib$name*.so*; cp -a \"$1\"/lib/lib$name*.so* copy/lib; done",
    );
    gate("ggml = 'copy'").exits(0);
    let mut preloaded = folder.command("run");
    run(preloaded.env("LD_PRELOAD", format!("{prefix}/lib/libggml-cpu.so")))
        .exits(2)
        .says("in place of its own");
}

#[test]
fn a_folder_that_is_no_supported_install_is_refused() {
    let folder = Folder::new();
    let refusal = || folder.run("diff --gguf model.gguf --ggml . --backends CPU");
    refusal().exits(2).says("has no header llama.h");
    fs::create_dir(folder.0.path().join("include")).unwrap();
    folder.write("include/llama.h", "struct llama_model;");
    refusal().exits(2).says("this version of llama.cpp is not supported");
}

#[test]
#[ignore = "needs llama.cpp"]
fn the_guide_prints_what_it_shows() {
    let (folder, older) = (Folder::new(), installed("ULPGATE_OLDER_LLAMA_CPP"));
    // Software Vulkan is slow, and other tests run every model in every way.
    let fit = |command: &str| {
        let mut command = command.to_owned();
        if command.starts_with("ulpgate diff") {
            for (flag, value) in [("--gguf", "model.gguf"), ("--features", "logits")] {
                if !command.contains(flag) {
                    command += &format!(" {flag} {value}");
                }
            }
        }
        if command.contains("--ggml faulty") {
            command = format!("LD_PRELOAD={} FAULT=tail {command}", planted::library().display());
        }
        Some(command)
    };
    let reader = Reader { fit, ..Reader::in_folder(folder.0.path()) };
    // The older release stands in for the model that `reference.py` loads.
    folder.write(
        "python",
        "#!/bin/sh\nulpgate diff --ggml old --gguf model.gguf --backends CPU --tokens '[1, 5, 9, 2]' \
         --features logits=dump=on >&2\nmv ulpgate-findings/model-CPU.safetensors hf.safetensors\n\
         echo '[1, 5, 9, 2]'",
    );
    let builds = format!("ln -s {0} build && ln -s {0} faulty && ln -s {older} old", newer());
    run(&mut reader.shell(&format!("{builds} && install -D python bin/python"))).exits(0);
    assert_eq!(reader.follow("docs/llama-cpp.md"), 7);
}
