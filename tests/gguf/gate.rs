//! `ulpgate diff --gguf`.

use ulpgate_formats::gguf::Split;

use crate::common::{Ran, read_json};
use crate::*;

/// What it printed, and its report's cells.
fn diff(model: &Path, args: &[&str]) -> (Ran, Vec<Value>) {
    let folder = model.parent().unwrap();
    let mut command = ulpgate(folder);
    command.args(["diff", "--backends", "scalar,cpu", "--json-out", "report.json", "--gguf"]);
    let ran = run(command.arg(model).args(args));
    let report = (ran.code != Some(2)).then(|| read_json(&folder.join("report.json")));
    (ran, report.map(|report| report["cells"].as_array().unwrap().clone()).unwrap_or_default())
}

fn features<'a>(cells: &'a [Value], status: &str) -> Vec<&'a str> {
    let found = cells.iter().filter(|cell| cell["status"] == status);
    found.map(|cell| cell["feature"].as_str().unwrap()).collect()
}

fn metrics(cell: &Value) -> Vec<&str> {
    cell["per_metric_mismatches"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_model_gets_a_cell_for_each_operation_and_type_and_a_skip_for_an_unknown_type() {
    let odd = NewTensor { stored: StoredType::Unknown(77), ..floats("odd", 1, &[1.0]) };
    let q4 = recipe("types").into_iter().find(|tensor| tensor.name == "w.q4_k").unwrap();
    let sample = Sample::of(&[floats("a", 2, &[1.0, 2.0]), q4, odd, floats("-b", 1, &[3.0])]);
    let (ran, cells) = diff(&sample.path, &[]);
    ran.exits(0).says("unknown type 77");
    let expected = ["dequant.F32", "dequant.Q4_K", "matvec.F32", "matvec.Q4_K"];
    assert_eq!(features(&cells, "OK")[..4], expected);
    assert_eq!(features(&cells, "SKIP")[0], "dequant.type_77 of odd");
    assert_eq!((cells.len(), metrics(&cells[0])), (9, vec!["a", "-b"]));

    let (ran, cells) =
        diff(&sample.path, &["--features", "matvec.f32=columns=4", "--tensors", "b$"]);
    ran.exits(0);
    assert_eq!(
        (features(&cells, "OK"), metrics(&cells[0])),
        (vec!["matvec.F32=columns=4"], vec!["-b"])
    );
}

#[test]
fn what_was_asked_for_and_fits_no_tensor_is_not_a_pass() {
    let sample = Sample::of(&[floats("a", 2, &[1.0, 2.0])]);
    for args in [
        ["--tensors", "absent"],
        ["--features", "dequant,experts"],
        ["--features", "dequant,dequant.Q4_K"],
        ["--features", "dequant,quantize=to=Q8_0"],
    ] {
        diff(&sample.path, &args).0.exits(1).says("fits no tensor");
    }
    diff(&sample.path, &["--features", "psnr"]).0.exits(2).says("`dequant`");
    fs::write(&sample.path, &fs::read(&sample.path).unwrap()[..40]).unwrap();
    diff(&sample.path, &[]).0.exits(2).says("a model.gguf").says("cut short");
}

#[test]
fn a_nan_in_a_model_fails_and_is_placed() {
    let sample = Sample::of(&[floats("a", 2, &[1.0, 2.0, f32::NAN, 4.0])]);
    diff(&sample.path, &["--features", "dequant"]).0.exits(1).says("element [1, 0]");
}

#[test]
fn experts_in_three_shards_are_gated_against_their_twins() {
    let folder = tempfile::tempdir().unwrap();
    let path = |shard: u16| folder.path().join(format!("m-{:05}-of-00003.gguf", shard + 1));
    for (shard, tensor) in (0..3).zip(recipe("experts").chunks(1)) {
        let split = Some(Split { shard, shards: 3, tensors_in_all_shards: 3 });
        let mut file = fs::File::create(path(shard)).unwrap();
        Writer { alignment: 8, split }.write(&mut file, tensor).unwrap();
    }
    let (ran, cells) = diff(&path(0), &[]);
    ran.exits(0);
    let experts = "experts.IQ3_XXS+Q2_0";
    for (options, twin) in
        [("=kernel=tiled", "kernel=tiled"), ("=kernel=tiled:streamed=true", "streamed=true")]
    {
        let is_twin_cell = |cell: &&Value| {
            cell["feature"] == format!("{experts}{options}")
                && cell["backend_a"] == format!("cpu without {twin}")
        };
        let cell = cells.iter().find(is_twin_cell).unwrap();
        assert_eq!((cell["status"].as_str(), metrics(cell).len()), (Some("OK"), 2));
    }
}

#[test]
fn a_model_cut_into_parts_loses_no_tensor() {
    let tensors: Vec<_> = (0..500).map(|n| floats(&format!("{n:060}"), 1, &[1.0])).collect();
    let sample = Sample::of(&tensors);
    let (ran, cells) = diff(&sample.path, &["--features", "dequant"]);
    ran.exits(0);
    assert!(cells.len() > 1);
    assert!(cells.iter().flat_map(metrics).eq(tensors.iter().map(|tensor| &tensor.name)));
}

/// Gates `cpu` against a port that is really the same engine on `ports` weights and column.
#[cfg(unix)]
fn against_port(own: [&[f32]; 2], ports: [&[f32]; 2]) -> Ran {
    use std::os::unix::fs::PermissionsExt;

    let model =
        |[w, x]: [&[f32]; 2]| Sample::of(&[floats("w", w.len(), w), floats("x", x.len(), x)]);
    let (own, ports) = (model(own), model(ports));
    let (folder, other) = (own.folder.path(), ports.path.display());
    let script = format!(
        "#!/bin/sh\n[ $2 = run ] && shift 4 && set -- gguf run --file '{other}' \"$@\"\n\
         exec '{ENGINE}' \"$@\"\n"
    );
    fs::write(folder.join("port"), script).unwrap();
    fs::set_permissions(folder.join("port"), fs::Permissions::from_mode(0o755)).unwrap();
    let manifest = "version = 1
        backend.cpu = { bundled = 'cpu' }
        backend.port = { vmaf = './port', mode = 'cpu' }
        case = [{ name = 'c', gguf = 'a model.gguf', tensors = 'w', features = ['matvec=input=x'] }]";
    fs::write(folder.join("ulpgate.toml"), manifest).unwrap();
    fs::write(folder.join("tolerances.toml"), "version = 1\ndefault.allow_order = true").unwrap();
    run(ulpgate(folder).args(["run", "--tolerances", "tolerances.toml"]))
}

#[test]
#[cfg(unix)]
fn the_reference_tells_another_order_from_a_dropped_term() {
    let weights: Vec<f32> = (1..=100).map(|n| (n as f32).sin() / n as f32).collect();
    let (reversed, mut ones) = (Vec::from_iter(weights.iter().rev().copied()), [1.0; 100]);
    against_port([&weights, &ones], [&reversed, &ones]).exits(0).says("order");
    let all = ones;
    ones[99] = 0.0;
    against_port([&weights, &all], [&weights, &ones]).exits(1).says("port is wrong");
}
