//! Manifests of any command.

use super::{Project, fake, npy, printer};

#[test]
fn nothing_compared_is_a_failure() {
    let project = Project::printing("1", "1");
    project.run(&[]).exits(0);
    project.run(&["nothing"]).exits(1).says("matches nothing");
    project.run(&["numbers", "misspelt"]).exits(1);
    project.run(&["--backends", "a"]).exits(1).says("nothing was compared");
    Project::printing("", "").run(&[]).exits(1).says("nothing that it printed matches");
}

#[test]
fn only_an_optional_backend_that_nobody_named_may_be_missing() {
    let missing = "[backend.c]\ncommand = ['./absent', '{output}']\noutput = 'npy'";
    let project = Project::printing("1", "1");
    project.append("ulpgate.toml", missing).run(&[]).exits(2).says("no program at ./absent");
    project.append("ulpgate.toml", "optional = true").run(&[]).exits(0).says("c was SKIPPED");
    assert_eq!(project.statuses(), ["OK", "SKIP"]);
    project.run(&["--backends", "a,c"]).exits(2);

    let elsewhere = format!("{}\nplatforms = ['macos']", printer(&["print", "1"]));
    Project::with_backends(&printer(&["print", "1"]), &elsewhere)
        .run(&[])
        .exits(1)
        .says("1 skipped");
}

#[test]
fn a_named_backend_that_no_case_runs_is_an_error() {
    let project = Project::printing("1", "1");
    project
        .append("ulpgate.toml", &format!("backends = ['a', 'b']\n[backend.c]\n{}", printer(&[])));
    project.run(&[]).exits(0);
    project.run(&["--backends", "a,b,c"]).exits(1).says("no chosen case runs on it");
}

#[test]
fn a_gap_in_the_reference_hides_nothing() {
    let two = |text| printer(&["print", text]).replace("'(\\S+)'", "['x(?<x>\\d)', 'y(?<y>\\d)']");
    let project = Project::with_backends(&two("x1 x2 y1"), &two("x1 x2 y1 y9"));
    project.run(&[]).exits(1).says("frame 1 is missing from a");
}

#[test]
fn builds_run_first_and_their_errors_arrive_whole() {
    let built = |steps: &[&str]| format!("{}\nbuild = {}", printer(&["cat", "made"]), fake(steps));
    let sound = printer(&["print", "1"]);
    Project::with_backends(&sound, &built(&["write", "made", "1"])).run(&[]).exits(0);
    let broken = built(&["warn", "a.c:3: no such type", "exit", "1"]) + "\noptional = true";
    Project::with_backends(&sound, &broken).run(&[]).exits(2).says("a.c:3: no such type");
}

#[test]
fn a_command_is_not_given_the_sycl_cache_that_crashes_some_kernels() {
    let b = printer(&["print", "1", "env", "SYCL_CACHE_PERSISTENT"]);
    Project::with_backends(&printer(&["print", "1"]), &b).run(&[]).exits(0);
}

#[test]
fn a_backend_has_its_own_surroundings_and_the_c_locale() {
    let steps = ["env", "VALUE", "cat", "near"];
    let b = format!("{}\nenv = {{ VALUE = '4' }}\ncwd = 'inner'", printer(&steps));
    let project = Project::with_backends(&printer(&["print", "4 5"]), &b);
    project.write("inner/near", "5").run(&[]).exits(0);

    let proven =
        |steps| format!("{}\ndevice = '^(C)$'", printer(steps).replace("(\\S+)", "(\\d+)"));
    let project = Project::with_backends(
        &printer(&["print", "1"]),
        &proven(&["print", "1", "env", "LC_ALL"]),
    );
    project.run(&[]).exits(0).says("b ran on C");
    Project::with_backends(&printer(&["print", "1"]), &proven(&["print", "1"]))
        .run(&[])
        .exits(1)
        .says("wrong backend");
}

#[test]
fn a_pattern_never_takes_part_of_a_number() {
    let digits = |text| printer(&["print", text]).replace("(\\S+)", "score ([0-9.]+)");
    for (text, cause) in [("score 76,667", "decimal comma"), ("score 76e-9", "exponent")] {
        Project::with_backends(&digits("score 76"), &digits(text)).run(&[]).exits(1).says(cause);
    }
    Project::printing("76", "76,667").run(&[]).exits(1).says("decimal comma");
    Project::printing("0.5", "0.54").run(&[]).exits(1);
}

#[test]
fn a_rare_race_is_nondeterminism_and_not_drift() {
    let project =
        Project::with_backends(&printer(&["print", "1"]), &printer(&["flaky", "count", "7"]));
    project
        .limits("[default]\nabs = 5")
        .run(&["--repeat", "10"])
        .exits(1)
        .says("1 of 10 runs differed");
    assert_eq!(project.cells()[0]["finding"], "nondeterministic");
    let steady = Project::printing("1", "2");
    steady.run(&["--repeat", "3"]).exits(1).never_says("nondeterministic");
    assert_eq!(steady.cells()[0]["finding"], "drift");
}

#[test]
fn a_reference_of_zeros_fails() {
    Project::printing("0 0", "0 0").run(&[]).exits(1).says("cannot tell backends apart");
    Project::printing("0 1", "0 1").run(&[]).exits(0).never_says("cannot tell");
}

#[test]
fn null_on_both_sides_is_no_comparison() {
    let logging = |second: &str| {
        let log = format!(
            r#"{{"frames": [{{"frameNum": 0, "metrics": {{"m": null}}}}, {{"frameNum": 1, "metrics": {{"m": {second}}}}}]}}"#
        );
        let backend = format!("command = {}\noutput = 'json'", fake(&["write", "{output}", &log]));
        Project::with_backends(&backend, &backend).run(&[])
    };
    logging("1.5").exits(0).says("1 values are unverified");
    logging("null").exits(1).says("nothing was compared");
}

#[test]
fn a_known_failure_stays_visible_and_fails_once_it_passes() {
    let known = "[[known_failure]]\ncase = 'numbers'\nbackend = 'b'\nreason = 'driver bug'";
    let third = format!("[backend.c]\n{}", printer(&["print", "1.0"]));
    let with = |project: Project| {
        project.append("ulpgate.toml", &third).append("ulpgate.toml", known).run(&[])
    };
    with(Project::printing("1", "2")).exits(0).says("known failure: driver bug");
    with(Project::printing("1", "1")).exits(1).says("remove its known failure");
    with(Project::with_backends(&printer(&["print", "1"]), &printer(&["exit", "3"]))).exits(1);
}

/// Backends that give the npy files `a/NAME` and `b/NAME` for each `cases/NAME`.
fn tensors(case: &str) -> Project {
    let copies =
        format!("command = {}\noutput = 'npy'", fake(&["copy", "{backend}/{case}", "{output}"]));
    let project = Project::with_backends(&copies, &copies);
    let manifest = project.read("ulpgate.toml").replace("name = 'numbers'", "name = 'sum'");
    project.write("ulpgate.toml", manifest).append("ulpgate.toml", case);
    project
}

#[test]
fn each_match_of_a_wildcard_is_a_case() {
    let project = tensors("input = 'cases/*.npy'");
    project.run(&[]).exits(2).says("no file matches");
    for (name, b) in [("x.npy", &[1.0, 2.0][..]), ("y.npy", &[1.0, f32::NAN]), ("z.npy", &[1.0])] {
        project.write(&format!("cases/{name}"), "");
        project
            .write(&format!("a/sum/{name}"), npy(&[1.0, 2.0]))
            .write(&format!("b/sum/{name}"), npy(b));
    }
    project.run(&[]).exits(1).says("worst at element 1").says("the shapes differ");
    assert_eq!(project.statuses(), ["OK", "FAIL", "ERROR"]);
}

#[test]
fn rounding_is_told_from_a_dropped_term() {
    let terms: Vec<f32> = (1..=200u8).map(|n| 1.0 / f32::from(n)).collect();
    let exact = terms.iter().map(|&term| f64::from(term)).sum::<f64>() as f32;
    let project = tensors("exact = { values = 'exact.npy', terms = 200 }");
    project.write("exact.npy", npy(&[exact])).write("a/sum", npy(&[terms.iter().sum()]));

    project.write("b/sum", npy(&[terms.iter().rev().sum()]));
    project.run(&[]).exits(1).says("a difference of order");
    project.limits("[default]\nallow_order = true").run(&[]).exits(0).says("a difference of order");

    project.write("b/sum", npy(&[terms[..199].iter().rev().sum()]));
    project.run(&[]).exits(1).says("a fault: b is wrong");
    assert_eq!(project.cells()[0]["metrics"][0]["rounding"]["cause"], "b_is_wrong");
}

#[test]
fn mistakes_in_a_manifest_are_named() {
    let with = |more: &str| Project::with_backends(&printer(&["print", "1"]), more).run(&[]);
    with("comand = ['x']").exits(2).says("ulpgate.toml: line 7").says("did you mean `command`?");
    with(&printer(&["print", "{inptu}"])).exits(2).says("did you mean `input`?");
    with(&printer(&["print", "{input}"])).exits(2).says("nothing for the {input}");
    with(&format!("command = {}\noutput = 'npy'", fake(&[]))).exits(2).says("{output}");
    with(&(printer(&[]) + "\ntimeout = -1")).exits(2).says("above 0");
}

#[test]
fn a_manifest_is_read_however_it_was_saved() {
    let project = Project::printing("1", "1");
    let text = format!("\u{feff}{}", project.read("ulpgate.toml").replace('\n', "\r\n"));
    project.write("ulpgate.toml", &text).run(&[]).exits(0);
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("ulpgate.toml", utf16).run(&[]).exits(0);
    project.write("ulpgate.toml", vec![b'#'; 5 << 20]).run(&[]).exits(2).says("limit of 4 MiB");
}
