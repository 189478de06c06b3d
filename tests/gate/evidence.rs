//! A pass needs a check that could have failed, and a sound run needs no setting for that.

use serde_json::json;

use crate::{Project, Ran, fake, npy, printer, run, ulpgate};

fn start(project: &Project, words: &str) -> Ran {
    run(ulpgate(project.path()).args(words.split(' ')))
}

/// Two backends that print their input, on a case for each of `inputs`.
fn echoing(inputs: &[&str]) -> Project {
    let project = Project::new();
    let [a, b] = ["a", "b"].map(|tag| printer(&["ignore", tag, "cat", "{input}"]));
    let case = "[[case]]\nname = 'echo'\ninput = 'in/*.txt'";
    project.write(
        "ulpgate.toml",
        format!("version = 1\n[backend.a]\n{a}\n[backend.b]\n{b}\n{case}\n"),
    );
    inputs.iter().enumerate().for_each(|(n, text)| _ = project.write(&format!("in/{n}.txt"), text));
    project
}

#[test]
fn a_pass_says_why_to_believe_it() {
    let project = echoing(&["1 2 3", "0 0 0"]);
    project.run(&[]).exits(0).says("Evidence: 1 of 2 cells would have caught");
    let evidence = &project.cells()[0]["evidence"];
    let facts = ["sides", "reference", "series", "reject_decoys"].map(|key| evidence[key].clone());
    assert_eq!(facts, [json!("backends"), json!("ran"), json!(1), json!(1)]);
    assert!(evidence["inputs"][0].as_str().unwrap().ends_with("0.txt"));
    Project::printing("1", "2").run(&[]).exits(1).never_says("Evidence");
}

#[test]
fn a_reference_that_ignores_its_input_proves_nothing() {
    for inputs in [&["0 0"][..], &["0", "0 0"], &["7 7", "7 7 7"], &["7", "7"]] {
        let project = echoing(inputs);
        project.run(&[]).exits(1).says("allow_constant");
        project.run(&["echo/"]).exits(0).says("this selection is no evidence");
        start(&project, "run --partition 1/1 --json-out part.json").exits(0);
        start(&project, "merge part.json").exits(1).says("allow_constant");
        project.limits("[default]\nallow_constant = true").run(&[]).exits(0);
    }
    for inputs in [&["7"][..], &["7 7"], &["7", "8"], &["0 0", "1 2"], &["1 2", "1 2"]] {
        echoing(inputs).run(&[]).exits(0).never_says("no evidence");
    }
}

#[test]
fn one_total_may_be_the_same_for_each_value_of_a_matrix() {
    let [a, b] =
        ["a", "b"].map(|tag| printer(&["ignore", tag, "ignore", "{threads}", "print", "7.5"]));
    let project = Project::with_backends(&a, &b);
    project.append("ulpgate.toml", "matrix = { threads = [1, 2] }").run(&[]).exits(0);
}

#[test]
fn equal_text_is_no_evidence_for_scores_of_zero() {
    let project = Project::new();
    let log =
        json!({"frames": [{"frameNum": 0, "metrics": {"y": 0.0, "status": "ok"}}]}).to_string();
    project.write("a.json", &log).write("b.json", &log);
    start(&project, "compare a.json b.json").exits(1).says("allow_constant");
}

#[test]
fn a_backend_that_claims_a_device_needs_proof_or_bits_of_its_own() {
    let with = |keys: &str, second: &str| {
        let [a, b] = ["a", "b"]
            .map(|side| printer(&["cat", &format!("{{case}}.{side}"), "warn", "on card"]));
        let project = Project::with_backends(&a, &format!("{b}\nlock = 'card'\n{keys}"));
        project.append("ulpgate.toml", "[[case]]\nname = 'more'").limits("[default]\nrel = 1e-6");
        project.write("numbers.a", "1 2").write("numbers.b", "1 2").write("more.a", "3 4");
        project.write("more.b", second);
        project
    };
    with("", "3 4").run(&[]).exits(1).says("b claims a device");
    with("device = 'on (card)'", "3 4").run(&[]).exits(0).says("b ran on card");
    with("device = false", "3 4").run(&[]).exits(0);
    let rounding = with("", "3 4.000001");
    rounding.run(&[]).exits(0).says("b gave bits of its own");
    for (project, status) in [(rounding, 0), (with("", "3 4"), 1)] {
        for part in [1, 2] {
            start(&project, &format!("run --partition {part}/2 --json-out {part}.json")).exits(0);
        }
        start(&project, "merge 1.json 2.json").exits(status);
    }
}

#[test]
fn a_misspelt_selector_of_any_kind_fails_where_a_looser_rule_judges() {
    let project = Project::new();
    let backend = |value| {
        format!(
            "command = {}\noutput = 'stdout'\ncapture = '(?<logits>[0-9.]+)'",
            fake(&["print", value, "warn", "on Graphics"])
        )
    };
    let manifest = format!(
        "version = 1\n[backend.plain]\n{}\n[backend.tuned]\n{}\ndevice = 'on (.+)'\n[[case]]\nname = 'softmax'\n",
        backend("1.0 2.0"),
        backend("1.001 2.0")
    );
    project.write("ulpgate.toml", manifest);
    let under = |default: &str, selector: &str| {
        project
            .limits(&format!("[default]\nrel = {default}\n[[override]]\n{selector}\nrel = 2e-3"))
            .run(&[])
    };
    let slips =
        ["feature = 'softmx'", "case = 'Soft-Max'", "metric = 'logit'", "metric = 'lgoits*'"];
    for slip in slips.into_iter().chain(["backend = 'tunned'", "device = 'Grahpics'"]) {
        under("1e-2", slip).exits(1).says("did you mean");
        under("1.5e-3", slip).exits(0);
    }
    for other in ["feature = 'gelu'", "case = 'softmax2'", "metric = 'hidden*'", "backend = 'cuda'"]
    {
        under("1e-2", other).exits(0).says("unused rule");
    }
}

#[test]
fn two_folders_are_two_file_by_file() {
    let project = Project::new();
    project.write("a/x.npy", npy(&[1.0, 2.0])).write("b/x.npy", npy(&[1.0, 2.0]));
    project.write("a/y.npy", npy(&[3.0, 4.0]));
    std::fs::hard_link(project.path().join("a/y.npy"), project.path().join("b/y.npy")).unwrap();
    start(&project, "compare a b").exits(1).says("always agrees with itself");
    start(&project, "compare a b --ignore y.npy").exits(0);
    start(&project, "compare a ./a").exits(2).says("one and the same");
}

#[test]
fn a_dump_in_a_folder_may_hold_noise_but_no_small_result_that_is_wrong() {
    let compare = |size: f32, with_others: bool| {
        let project = Project::new();
        project.write("a/bias.npy", npy(&[size, -size])).write("b/bias.npy", npy(&[-size, 0.0]));
        for side in ["a", "b"].into_iter().filter(|_| with_others) {
            project.write(&format!("{side}/weight.npy"), npy(&[1.0, -2.0]));
        }
        start(&project, "compare a b --atol 1e-3")
    };
    compare(1e-8, true).exits(0).says("blind");
    compare(1e-4, true).exits(1).says("also passes");
    compare(1e-8, false).exits(1);
}

#[test]
fn token_ids_do_not_excuse_a_blind_limit_beside_them() {
    let compare = |other: &str| {
        let project = Project::new();
        let header = json!({
            "other": {"dtype": other, "shape": [2], "data_offsets": [0, 8]},
            "out": {"dtype": "F32", "shape": [2], "data_offsets": [8, 16]},
        });
        let header = header.to_string().into_bytes();
        for (side, size) in [("a", 1e-4f32), ("b", 0.0)] {
            let values = [1.0, 2.0, size, -size].map(f32::to_le_bytes).concat();
            let bytes = [&(header.len() as u64).to_le_bytes()[..], &header, &values].concat();
            project.write(&format!("{side}.safetensors"), bytes);
        }
        start(&project, "compare a.safetensors b.safetensors --atol 1e-2")
    };
    compare("F32").exits(0).says("blind");
    compare("I32").exits(1).says("also passes all zeros");
}

#[test]
fn a_metric_with_no_reference_needs_only_the_distorted_clip_of_a_fixture() {
    let [a, b] =
        ["a", "b"].map(|tag| printer(&["ignore", tag, "ignore", "{distorted}", "print", "3 4"]));
    let recipe = "version = 1\nwidth = 8\nheight = 8\npixfmt = '420'\nbitdepth = 8\nframes = 2\ncontent = 'noise'\nseed = 1";
    for (case, status) in [
        ("fixture = 'n.clip.toml'", 0),
        ("reference = 'r.yuv'\ndistorted = 'd.yuv'\nwidth = 2\nheight = 2", 2),
    ] {
        let project = Project::with_backends(&a, &b);
        project.write("n.clip.toml", recipe).write("r.yuv", [1; 6]).write("d.yuv", [2; 6]);
        project.append("ulpgate.toml", case).run(&[]).exits(status);
    }
}

#[test]
fn an_empty_output_is_no_harmless_copy() {
    for (name, status) in
        [("f.png", 1), ("h.bin", 1), ("s.wav", 1), ("m.pt", 1), ("err.log", 0), ("DONE", 0)]
    {
        let project = Project::new();
        for side in ["a", "b"] {
            project
                .write(&format!("{side}/x.npy"), npy(&[1.0, 2.0]))
                .write(&format!("{side}/{name}"), "");
        }
        start(&project, "compare a b").exits(status);
    }
}

/// Each backend copies its input, until it has run `sound` times, and then exits so.
#[cfg(unix)]
fn giving_up(sound: usize, status: i32) -> Project {
    let backend = |name: &str| {
        let script = format!(
            "echo >> {name}; [ $(wc -l < {name}) -gt {sound} ] && exit {status}; cp \"$0\" \"$1\""
        );
        format!("command = {}\noutput = 'npy'", json!(["sh", "-c", script, "{input}", "{output}"]))
    };
    let project = Project::with_backends(&backend("a"), &backend("b"));
    project
        .append("ulpgate.toml", "input = 'in.npy'")
        .write("in.npy", npy(&[1.0, -2.0, 3.5, 0.25]));
    project
}

#[test]
#[cfg(unix)]
fn a_sweep_must_compare_most_of_its_inputs_and_takes_no_crash_for_a_refusal() {
    let sweep = |sound, status| start(&giving_up(sound, status), "sweep --seed 1 --cases 10 -j 1");
    sweep(8, 1).exits(0);
    sweep(2, 1).exits(1).says("only 2 of 10 inputs");
    sweep(8, 139).exits(1).says("crash");
}

#[test]
fn a_new_name_for_the_reference_drops_no_baseline() {
    let backend = |tag| {
        format!(
            "command = {}\noutput = 'npy'",
            fake(&["ignore", tag, "copy", "result.npy", "{output}"])
        )
    };
    let project = Project::with_backends(&backend("a"), &backend("b"));
    project
        .append("ulpgate.toml", &format!("[backend.c]\n{}", backend("c")))
        .limits("[default]\nabs = 1e-3");
    start(project.write("result.npy", npy(&[1.0, 2.0, 3.0])), "bless").exits(0);
    // A digest cannot judge a stand-in closely, but the least and greatest value show a gross move.
    project.write("result.npy", npy(&[1.0, 2.0001, 3.0])).run(&["--backends", "b,c"]).exits(0);
    project.write("result.npy", npy(&[2.0, 3.0, 4.0])).run(&["--backends", "b,c"]).exits(1);
    project
        .write("ulpgate.toml", project.read("ulpgate.toml").replace("backend.a", "backend.plain"));
    project.write("result.npy", npy(&[1.0, 2.0, 3.0])).run(&[]).exits(0);
    project.write("result.npy", npy(&[1.0, 2.5, 3.0])).run(&[]).exits(1).says("has other bits");
}

#[test]
fn a_backend_that_runs_alone_is_never_cached_and_its_baseline_is_a_test() {
    let project = Project::new();
    let backend = printer(&["cat", "{case}"]);
    project.write(
        "ulpgate.toml",
        format!("version = 1\n[backend.a]\n{backend}\ndepends_on = []\n[[case]]\nname = 'value'\n"),
    );
    start(project.write("value", "1 2"), "bless").exits(0);
    for _ in 0..2 {
        project.run(&[]).exits(0).never_says("cached");
    }
    let tests = |words: &[&str]| {
        let mut program = std::process::Command::new(crate::support_program("manifest-tests"));
        run(program.args(words).current_dir(project.path()))
    };
    tests(&[]).exits(0).says("value::value::baseline_vs_a");
    project.write("value", "1 3");
    for words in [&[][..], &["value"], &["--exact", "ledger"]] {
        tests(words).exits(101);
    }
}
