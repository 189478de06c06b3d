//! What a report says of a failure is what was seen.

use super::*;

#[test]
fn a_failing_cell_runs_again_and_a_race_is_called_one() {
    for (a, b, finding, culprit) in [
        (["print", "1", "ignore", "."], ["flaky", "calls", "1", "-"], "nondeterministic", "b"),
        (["flaky", "calls", "1", "-"], ["print", "1", "ignore", "."], "nondeterministic", "a"),
        (["print", "1", "ignore", "."], ["print", "2", "ignore", "."], "drift", ""),
    ] {
        let [a, b] = [a, b].map(|steps| printer(steps.strip_suffix(&["-"]).unwrap_or(&steps)));
        let project = Project::with_backends(&a, &b);
        project.run(&[]).exits(1);
        let cell = &project.cells()[0];
        assert_eq!(
            (&cell["finding"], cell["stops"][0]["backend"].as_str().unwrap_or("")),
            (&finding.into(), culprit)
        );
    }
}

#[test]
fn last_bits_that_vary_beside_a_steady_fault_are_no_race() {
    let project =
        Project::with_backends(&printer(&["print", "100"]), &printer(&["flaky", "calls", "1"]));
    project.run(&["--tolerance-abs", "1.5"]).exits(1).never_says("nondeterministic");
    assert_eq!(project.read("calls").len(), 2);
}

#[test]
fn a_narrower_type_is_no_difference_of_order() {
    let side = |file| format!("command = {}\noutput = 'npy'", fake(&["copy", file, "{output}"]));
    let project = Project::with_backends(&side("a.npy"), &side("b.npy"));
    project.append(
        "ulpgate.toml",
        "exact = { values = 'a.npy', terms = 4096, magnitudes = 'sizes.npy' }",
    );
    project.limits("[default]\nallow_order = true");
    let exact = Vec::from_iter((0..32).map(|at| 60.0 * (at as f32).sin()));
    project.write("a.npy", npy(&exact)).write("sizes.npy", npy(&[2600.0; 32]));
    // Both are far inside the worst case of 0.63.
    for (error, status, words) in
        [(1e-4, 0, "a difference of order"), (1.5e-2, 1, "more than reordering explains: b is")]
    {
        project.write("b.npy", npy(&Vec::from_iter(exact.iter().map(|it| it + error))));
        project.run(&[]).exits(status).says(words);
    }
}
