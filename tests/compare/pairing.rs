//! The `[[pair]]` rules, and the messages that propose them.

use super::*;

/// Each tensor holds its first value, and then counts on from it.
fn dump(tensors: &[(&str, &[i64], f64)], turned: &[&str]) -> Vec<u8> {
    let tensor = |&(name, shape, first): &(&str, &[i64], f64)| {
        let values = (0..shape.iter().product()).map(|n: i64| first + n as f64).collect();
        let tensor = Tensor::from_values(name, values).reshaped(shape).unwrap();
        if turned.contains(&name) { tensor.transposed(&[1, 0]).unwrap() } else { tensor }
    };
    let mut bytes = Vec::new();
    write_safetensors(&mut bytes, &tensors.iter().map(tensor).collect::<Vec<_>>()).unwrap();
    bytes
}

fn two_engines() -> Folder {
    let folder = Folder::new();
    let hf: [(_, &[i64], _); 6] = [
        ("layers.0.q", &[1, 2, 3], 0.0),
        ("layers.0.k", &[1, 2, 3], 50.0),
        ("layers.1.q", &[1, 2, 3], 10.0),
        ("logits", &[2, 4], 20.0),
        ("heads", &[2, 2, 3], 30.0),
        ("rope.freq", &[5], 0.0),
    ];
    let own: [(_, &[i64], _); 5] = [
        ("Kcur-0", &[2, 3], 50.0),
        ("Qcur-0", &[2, 3], 0.0),
        ("Qcur-1", &[2, 3], 10.0),
        ("logits", &[2, 4], 20.0),
        ("heads", &[2, 6], 30.0),
    ];
    folder.put("hf.safetensors", dump(&hf, &[])).put("own.safetensors", dump(&own, &["logits"]));
    folder
}

const COMPARE: &str = "compare hf.safetensors own.safetensors --tolerances tolerances.toml";
const RULES: &str = r"version = 1
[[pair]]
name = '([QK])cur-(\d+)'
rename = 'layers.${2}.${1}'
[[pair]]
name = '(.*)\.Q'
rename = '${1}.q'
[[pair]]
name = '(.*)\.K'
rename = '${1}.k'
[[pair]]
squeeze = true
[[pair]]
name = 'logits'
transpose = [1, 0]
[[pair]]
name = 'heads'
reshape = [2, -1, 3]
[[pair]]
name = 'rope\..*'
ignore = true
";

#[test]
fn the_proposed_rules_mend_the_mismatch() {
    let folder = two_engines();
    let mut rules = Vec::new();
    for _round in 0..2 {
        folder.put("tolerances.toml", format!("version = 1\npair = [{}]", rules.join(", ")));
        folder.run(&format!("{COMPARE} --json-out report.json")).exits(1);
        let report = read_json(&folder.path("report.json"));
        let note = report["cells"][0]["note"].as_str().unwrap();
        let (_, proposed) = note.split_once("pair = [").unwrap();
        rules.push(proposed[..=proposed.rfind('}').unwrap()].to_owned());
    }
    folder.put("tolerances.toml", format!("version = 1\npair = [{}]", rules.join(", ")));
    folder.run(COMPARE).exits(0).says("layers.1.q").says("1 tensor ignored").never_says("unused");
}

#[test]
fn rules_apply_in_compare_and_run_alike() {
    let folder = two_engines();
    let backends =
        ["hf", "own"].map(|name| copier(name, &format!("{name}.safetensors"), "'safetensors'"));
    folder.put("ulpgate.toml", format!("version = 1\n{}[[case]]\nname = 'c'", backends.concat()));
    folder.put("tolerances.toml", format!("{RULES}[[pair]]\nname = 'logit'\nignore = true"));
    for line in [COMPARE, "run --record kept", "compare kept/hf kept/own"] {
        let ran = folder.run(line);
        ran.exits(0).says("1 tensor ignored").says("rule: rope.freq");
        ran.says("unused rule pair 'logit' (line 22)");
    }
    folder.run("run --record again").exits(0);
    folder.run("compare kept again").exits(0).says("2 ok");
    folder.run("selftest").exits(0);
    folder.run(&format!("{COMPARE} --features layers.1.*")).exits(0).never_says("layers.0");
    folder.run(&format!("{COMPARE} --features logits,rope.freq")).exits(1).says("ignores it");
    // The same shape, and the values in another order.
    folder.edit("tolerances.toml", "transpose = [1, 0]", "reshape = [2, 4]");
    for line in [COMPARE, "run"] {
        folder.run(line).exits(1).says("1 failed");
    }
}

#[test]
fn a_rule_cannot_hide_a_tensor_unsaid() {
    let folder = two_engines();
    let with = |from, to| folder.put("tolerances.toml", RULES.replace(from, to)).run(COMPARE);
    with("${1}.k", "${1}.q").exits(1).says("to both Kcur-0 and Qcur-0");
    with("[2, -1, 3]", "[5, -1]").exits(1).says("12 values do not fit").says("layers.1.q");
    with(r"rope\..*", ".*").exits(1).says("nothing was compared");
    with("${1}.k", "$1_k").exits(2).says("line 8").says("no group");
    with("${1}.k", r"\1.k").exits(2).says("no group");
    with("[1, 0]", "[1, 1]").exits(2).says("each axis once");
    with(r"rope\..*", "*.freq").exits(2).says("regular expression");
    with("ignore = true", "").exits(2).says("needs either");
}

#[test]
fn a_square_tensor_is_transposed_on_one_side() {
    let folder = Folder::new();
    folder.put("a.npy", npy(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    folder.put("b.npy", npy(&[2, 2], &[1.0, 3.0, 2.0, 4.0]));
    for (selector, code) in
        [("", 0), ("side = 'reference'", 0), ("backend = 'a.*'", 0), ("backend = '*'", 1)]
    {
        folder.put("t.toml", format!("version = 1\n[[pair]]\ntranspose = [1, 0]\n{selector}"));
        folder.run("compare a.npy b.npy --tolerances t.toml").exits(code);
    }
}

#[test]
fn in_folders_a_lone_array_goes_by_its_files_name() {
    let folder = Folder::new();
    folder.put("a/layers.3.npy", npy(&[1, 2], &[1.0, 2.0])).put("a/mask.npy", npy(&[1], &[0.0]));
    folder.put("b/l_out-3.npy", npy(&[2, 1], &[1.0, 2.0]));
    let rules = r"version = 1
        pair = [{ name = 'l_out-(\d+)', rename = 'layers.$1', transpose = [1, 0] },
                { name = 'mask', ignore = true }]";
    let ran = folder.put("t.toml", rules).run("compare a b --tolerances t.toml");
    ran.exits(0).says("1 ok").says("1 tensor ignored").never_says("unused");
    folder.put("b/l_out-3.npy", npy(&[2, 1], &[1.0, 2.5]));
    folder.run("compare a b --tolerances t.toml").exits(1).says("1 failed");
}
