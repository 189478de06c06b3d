//! Tensor dumps as engines leave them. `torch/save.py` wrote the PyTorch files.

use super::*;

const NEW: &[u8] = include_bytes!("torch/new.pt");
const EXPECTED: &[u8] = include_bytes!("torch/expected.npz");

fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn judged_names(folder: &Folder) -> Vec<String> {
    let report = read_json(&folder.path("report.json"));
    report["cells"][0]["per_metric_mismatches"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn pytorchs_own_files_hold_what_numpy_saw() {
    let folder = Folder::new();
    folder.put("new.pt", NEW).put("old.bin", include_bytes!("torch/old.bin"));
    folder.put("expected.npz", EXPECTED).run("compare expected.npz new.pt").exits(0);
    folder.run("compare old.bin expected.npz --ignore-metric e?m? --json-out report.json").exits(0);
    let saved =
        ["layers.turned", "layers.cut", "layers.bf16", "layers.ids", "states.0", "states.1.0"];
    assert_eq!(judged_names(&folder), [&saved[..], &["step"]].concat());
    folder.put("off.safetensors", safetensors(&[("states.0", &[-2.0, -1.75, -1.5, -1.0])]));
    folder.run("compare off.safetensors new.pt").exits(1).says("element 3");
    folder.put("a/dump.npz", EXPECTED).put("b/dump.bin", NEW).run("compare a b").exits(0);
}

/// `blk.10` is in the first shard, and `blk.2` in the second.
fn put_shards(folder: &Folder, at: &str) {
    let index = r#"{"metadata": {"total_size": 16}, "weight_map":
        {"blk.10": "model-1.safetensors", "blk.2": "model-2.safetensors"}}"#;
    folder.put(&format!("{at}/model.safetensors.index.json"), index);
    folder.put(&format!("{at}/model-1.safetensors"), safetensors(&[("blk.10", &[10.0])]));
    folder.put(&format!("{at}/model-2.safetensors"), safetensors(&[("blk.2", &[2.0])]));
}

#[test]
fn an_index_stands_for_its_shards() {
    let folder = Folder::new();
    put_shards(&folder, "a");
    folder.put("b/model.safetensors", safetensors(&[("blk.2", &[2.0]), ("blk.10", &[10.0])]));
    let by_index =
        "compare a/model.safetensors.index.json b/model.safetensors --json-out report.json";
    for line in [by_index, "compare a b --json-out report.json"] {
        folder.run(line).exits(0).says("1 ok");
        assert_eq!(judged_names(&folder), ["blk.2", "blk.10"]);
    }
    folder.put("a/model-2.safetensors", safetensors(&[("blk.2", &[2.0]), ("unlisted", &[1.0])]));
    folder.run(by_index).exits(1).says("unlisted: missing");
    folder.put("a/model-2.safetensors", safetensors(&[("blk.10", &[10.0])]));
    folder.run(by_index).exits(1).says("two shards hold it").says("which lacks it");
    fs::remove_file(folder.path("a/model-2.safetensors")).unwrap();
    folder.run("compare a b").exits(1).says("blk.2: cannot read");
    folder.edit("a/model.safetensors.index.json", "model-2", "../b/model");
    folder.run(by_index).exits(2).says("outside its folder");
}

#[test]
fn raw_values_are_read_as_stated() {
    let folder = Folder::new();
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    folder.put("a.npy", npy(&[2, 3], &values)).put("a.bin", bytes_of(&values));
    folder.put("b.e4m3", [0x38, 0x40, 0x44, 0x48, 0x4a, 0x4d]);
    folder.run("compare a.npy a.bin").exits(2).says("give --dtype");
    folder.run("compare a.npy a.bin --dtype float32 --shape -1,3").exits(0);
    folder.run("compare a.npy a.bin --dtype f32 --shape 4,-1").exits(2).says("6 values do not fit");
    folder.run("compare a.npy a.bin --dtype c128").exits(2).says("ends inside a value");
    folder.run("compare a.npy a.bin --dtype f33").exits(2).says("bf16");
    folder.run("compare a.bin b.e4m3 --dtype f32,e4m3 --shape 2,3").exits(1).says("[1, 2]");
    let in_its_own_steps = "compare b.e4m3 a.bin --dtype e4m3,f32 --tolerance-ulp";
    folder.run(&format!("{in_its_own_steps} 1")).exits(0);
    folder.run(&format!("{in_its_own_steps} 0.9")).exits(1);

    folder.put("x/README", "four").put("y/README", "four");
    folder.run("compare x y --dtype f32").exits(1).says("nothing was compared");
    for name in ["l.10", "l.2"] {
        folder.put(&format!("x/{name}.npy"), npy(&[6], &values));
        folder.put(&format!("y/{name}.bin"), bytes_of(&values));
    }
    let ran = folder.run("compare x y --dtype f32");
    ran.exits(0).says("2 ok");
    assert!(ran.stdout.find("l.2") < ran.stdout.find("l.10"), "{}", ran.stdout);
}

#[test]
fn a_command_may_give_any_of_them() {
    let folder = Folder::new();
    put_shards(&folder, ".");
    folder.put("whole.safetensors", safetensors(&[("blk.2", &[2.0]), ("blk.10", &[10.0])]));
    folder.put("new.pt", NEW).put("expected.npz", EXPECTED);
    folder.put("a.npy", npy(&[1, 2], &[1.0, 2.0])).put("a.bin", bytes_of(&[1.0, 2.0]));
    let gate = |[a, b]: [(&str, &str); 2]| {
        let backends = [copier("a", a.0, a.1), copier("b", b.0, b.1)].concat();
        folder.put("ulpgate.toml", format!("version = 1\n{backends}[[case]]\nname = 'c'\n"));
        folder.run("run --no-cache --record kept")
    };
    gate([("expected.npz", "'npz'"), ("new.pt", "'pt'")]).exits(0);
    folder.run("compare kept/a kept/b").exits(0);
    folder.run("selftest").exits(0);
    let sharded =
        |files: &str| gate([("whole.safetensors", "'safetensors'"), (files, "'sharded'")]);
    let shards = "model.safetensors.index.json model-1.safetensors model-2.safetensors";
    sharded(shards).exits(0);
    sharded("whole.safetensors").exits(0);
    sharded("model-1.safetensors model-2.safetensors").exits(1).says("not one checkpoint");
    sharded(&format!("{shards} a.npy")).exits(1).says("its index does not list");
    let raw = |keys: &str| gate([("a.npy", "'npy'"), ("a.bin", keys)]);
    raw("'raw'\ndtype = 'f32'\nshape = [-1, 2]").exits(0);
    raw("'raw'\ndtype = 'i32'\nshape = [-1, 2]").exits(1);
    raw("'raw'").exits(2).says("`dtype`");
}
