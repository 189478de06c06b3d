//! `tolerances.toml`.

use super::{Project, common, npy, printer, run, ulpgate};

fn source_under(tolerances: &str) -> String {
    let b = format!("{}\ndevice = 'Arc \\w+'", printer(&["print", "1", "warn", "Arc A380"]));
    let project = Project::with_backends(&printer(&["print", "1"]), &b);
    project.limits(tolerances).run(&[]).exits(0);
    project.cells()[0]["tolerance_source"].as_str().unwrap().to_owned()
}

#[test]
fn the_most_specific_rule_wins_in_any_order() {
    let mut rules = vec!["[default]", "[[override]]\ndevice = 'B580'\ncase = '*'\nmetric = '*'"];
    assert_eq!(source_under(&rules.join("\n")), "default");
    for (rule, source) in [
        ("[feature.numbers]", "feature.numbers"),
        ("[[override]]\nbackend = 'b*'", "override backend=b*"),
        ("[[override]]\nbackend = 'b'", "override backend=b"),
        ("[[override]]\nmetric = 'val*'", "override metric=val*"),
        ("[[override]]\nmetric = 'value'", "override metric=value"),
        ("[[override]]\ndevice = 'A3\\d0'", "override device=A3\\d0"),
        ("[[override]]\nfeature = 'numbers'\nbackend = 'b'", "override feature=numbers backend=b"),
    ] {
        rules.push(rule);
        assert_eq!(source_under(&rules.join("\n")), source);
        rules.reverse();
        assert_eq!(source_under(&rules.join("\n")), source);
    }
}

#[test]
fn a_value_passes_when_any_stated_limit_holds() {
    let project = Project::printing("83", "83.0000008");
    project.run(&[]).exits(1).says("same bits");
    project.limits("[default]\nabs = 1e-9\nulp = 1").run(&[]).exits(0).says("10%");
    project.limits("[default]\nulp = 1\nulp_width = 'f64'").run(&[]).exits(1).says("5.63e7 f64");
    project.limits("[default]\nrel = 1e-8").run(&[]).exits(0);
}

#[test]
fn nan_on_both_sides_needs_leave() {
    let project = Project::printing("1 nan inf", "1 nan inf");
    project.limits("[default]\nabs = 1").run(&[]).exits(1);
    project.limits("[default]\nallow_nan = true").run(&[]).exits(0);
    Project::printing("inf", "-inf").limits("[default]\nallow_nan = true").run(&[]).exits(1);
}

#[test]
fn a_limit_grows_with_the_frame() {
    let of_clips = |value| super::printer(&["print", value, "ignore", "{reference} {distorted}"]);
    let project = Project::with_backends(&of_clips("41"), &of_clips("41.75"));
    project.append(
        "ulpgate.toml",
        "reference = 'c'\ndistorted = 'c'\nwidth = 8\nheight = 8\npixfmt = 400",
    );
    project
        .write("c", [0; 64])
        .limits("[default]\nabs = 0.5\ngrows_above_area = 16")
        .run(&[])
        .exits(0);
    assert_eq!(project.cells()[0]["tolerance_abs"], 1.0);
    project.limits("[default]\nabs = 0.5\ngrows_above_area = 64").run(&[]).exits(1);
}

#[test]
fn mistakes_are_named_with_their_line() {
    let project = Project::printing("1", "1");
    for (tolerances, words) in [
        ("[feature.ciede]\n\nulps = 2", "line 4: unknown field `ulps`"),
        ("[feature.ciede]\nulps = 2", "did you mean `ulp`?"),
        ("[features.ciede]", "did you mean `feature`?"),
        ("[default]\nulp_width = 'f23'", "did you mean `f32`?"),
        ("[default]\nabs = 1\nrel = 'tight'", "line 4: invalid type: string"),
        ("[default]\nallow_constants = true", "did you mean `allow_constant`?"),
        ("[default]\nabs = nan", "`abs` must be a finite number"),
        ("[default]\nabs = inf", "`abs` must be a finite number"),
        ("[default]\nrel = -1", "`rel` must be a finite number"),
        ("[default]\nabs = 1,5", "line 3"),
        ("[default]\nabs =\u{a0}1", "abs =\\u{a0}1"),
        ("[default]\ncase = 'x'", "selectors belong in an [[override]]"),
        ("[feature.x]\n[[override]]\nfeature = 'x'", "line 3: another rule has the same selectors"),
    ] {
        project.limits(tolerances).run(&[]).exits(2).says("tolerances.toml").says(words);
    }
    project.write("tolerances.toml", "version = 2\nnew = 1").run(&[]).exits(2).says("version 2");
    project.run(&["--tolerances", "absent.toml"]).exits(2).says("absent.toml");
}

#[test]
fn every_command_takes_the_projects_limits_and_names_them() {
    let project = Project::new();
    project.write("deep/a.npy", npy(&[1.0, 2.0])).write("deep/b.npy", npy(&[1.0, 2.001]));
    let compare = || run(ulpgate(&project.path().join("deep")).args(["compare", "a.npy", "b.npy"]));
    compare().exits(1).says("The limits are from ulpgate's defaults.");
    project.limits("[default]\nabs = 0.01");
    compare().exits(0).says("tolerances.toml.");

    project.limits("[default]\nabs = 1.25e-7");
    let sweep =
        "sweep --features psnr --seed 1 --cases 1 --min-side 16 --max-side 32 --vmaf-binary";
    let mut command = ulpgate(&project.path().join("deep"));
    run(command.args(sweep.split(' ')).arg(common::ENGINE)).exits(0).says("abs 1.25e-7");
}

#[test]
fn a_strict_rule_for_a_device_that_nothing_can_report_fails_the_run() {
    let project = Project::printing("1.5", "1.5002");
    let rule = |abs| format!("[default]\nabs = 1e-3\n[[override]]\ndevice = 'Card A'\nabs = {abs}");
    project.limits(&rule("1e-5")).run(&[]).exits(1).says("no backend reports a device");
    project.limits(&rule("1e-2")).run(&[]).exits(0);
    let card =
        format!("[backend.card]\n{}\ndevice = '(.+)'\noptional = true", printer(&["print", "1"]));
    project
        .limits(&rule("1e-5"))
        .append("ulpgate.toml", &card)
        .run(&["--backends", "a,b"])
        .exits(0);
}

#[test]
fn a_flags_limit_holds_for_integers_unless_floats_are_beside_them() {
    use ulpgate_formats::tensor::{Element, write_npy_header};
    let project = Project::new();
    for (side, last) in [("a", 90), ("b", 91)] {
        let mut bytes = Vec::new();
        write_npy_header(&mut bytes, Element::U8, &[3]).unwrap();
        project.write(&format!("{side}/ids.npy"), [bytes, vec![10, 200, last]].concat());
    }
    let compare = |flags: &str| {
        run(ulpgate(project.path()).args(["compare", "a", "b"]).args(flags.split_whitespace()))
    };
    compare("--tolerance-abs 1").exits(0);
    compare("--tolerance-abs 0.5").exits(1);
    project.limits("[default]\nabs = 1");
    compare("").exits(1);
    project.write("a/logits.npy", npy(&[10.0, 90.0])).write("b/logits.npy", npy(&[10.0, 90.5]));
    compare("--tolerance-abs 1").exits(1).says("integers are exact");
}

#[test]
fn a_rule_as_a_keyboard_or_a_web_page_spoils_it_is_named() {
    let project = Project::printing("1 2", "1 2.001");
    let rule = |case: &str| format!("[default]\nabs = 0.01\n[[override]]\ncase = '{case}'");
    project.limits(&rule("ｎｕｍｂｅｒｓ")).run(&[]).exits(1).says("did you mean `numbers`");
    project.limits(&rule("")).run(&[]).exits(2).says("its `case` is empty");
    project.limits("[default]\nabs =\u{a0}1").run(&[]).exits(2).says("spaces are plain ones");
    project.write("tolerances.toml", "```toml\nversion = 1\n```\n");
    project.run(&[]).exits(2).says("Markdown code fence");
}
