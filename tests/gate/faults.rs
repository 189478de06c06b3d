//! Each fault of `tests/faults.toml`, through each entry point that says pass or fail.

use std::collections::BTreeMap;
use std::process::Command;

use rayon::prelude::*;
use serde::Deserialize;

use crate::{Project, Ran, fake, run, support_program, ulpgate};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Fault {
    reference: String,
    candidate: String,
    manifest: Option<[String; 2]>,
    tolerances: String,
    selects_nothing: bool,
    is_one_side: bool,
    after: Option<String>,
    says: Vec<String>,
    spared: BTreeMap<String, String>,
}

/// Each entry point, its arguments, and those that make it select nothing. `kernels` and `doctor`
/// run no engine, so no fault here applies to them.
const DOORS: [(&str, &str, &str); 12] = [
    ("run", "run", "nonesuch"),
    (
        "diff",
        "diff --manifest ulpgate.toml --ref a.yuv --dist b.yuv --width 4 --height 4",
        "--backends a nonesuch",
    ),
    ("sweep", "sweep --seed 1 --cases 2 --max-side 16", "--case nonesuch"),
    ("shrink", "shrink --seconds 1", "nonesuch"),
    ("calibrate", "calibrate", "nonesuch"),
    ("selftest", "selftest", "nonesuch"),
    ("bless", "bless --backends b", "nonesuch"),
    ("bench", "bench --manifest ulpgate.toml", "--backends nonesuch"),
    ("merge", "run --partition 1/1 --json-out part.json", "nonesuch"),
    ("compare", "compare a.json b.json", "--features nonesuch"),
    ("test", "test build", "-R nonesuch"),
    ("Tests", "", ""),
];

fn manifest() -> String {
    let backend = |name: &str, side: &str| {
        let words = fake(&["score", "faults", "SIDE"]).replace("\"SIDE\"]", &format!("'{side}'"));
        format!(
            "[backend.{name}]\ncommand = {words}, '{{reference}}', '{{distorted}}', '{{frames}}', '{{output}}']\n\
             output = 'json'\ntimeout = 600\ndepends_on = []\n"
        )
    };
    let case = "name = 'clip'\nreference = 'a.yuv'\ndistorted = 'b.yuv'\nwidth = 4\nheight = 4";
    let (a, b) = (backend("a", "reference"), backend("b", "candidate"));
    format!("version = 1\n{a}{b}device = 'on (card)'\n[[case]]\n{case}\n")
}

fn set_up(project: &Project, fault: &Fault) {
    let changed = fault.manifest.iter().fold(manifest(), |text, [old, new]| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    project.write("ulpgate.toml", changed).limits(&fault.tolerances);
    project.write("faults/reference", &fault.reference).write("faults/candidate", &fault.candidate);
    project.write("a.yuv", [7; 24 * 6]).write("b.yuv", Vec::from_iter(0..24 * 6));
}

fn enter(project: &Project, (door, words, nothing): (&str, &str, &str), fault: &Fault) -> Ran {
    let start = |words: &str| {
        let mut command = ulpgate(project.path());
        run(command
            .env("ULPGATE_CACHE_DIR", project.path().join(".cache"))
            .args(words.split_whitespace()))
    };
    let scorer =
        |side: &str, output: &str| fake(&["score", "faults", side, "a.yuv", "b.yuv", "6", output]);
    let mut words = format!("{words} {}", if fault.selects_nothing { nothing } else { "" });
    match door {
        "Tests" => {
            return run(Command::new(support_program("manifest-tests")).current_dir(project.path()));
        }
        "merge" => {
            start(&words);
            words = "merge part.json".into();
        }
        "compare" => {
            for (side, output) in [("reference", "a.json"), ("candidate", "b.json")] {
                let words: Vec<String> = serde_json::from_str(&scorer(side, output)).unwrap();
                run(Command::new(&words[0]).args(&words[1..]).current_dir(project.path())).exits(0);
            }
            words = words.replace("b.json", if fault.is_one_side { "a.json" } else { "b.json" });
        }
        "test" => {
            let command =
                scorer("candidate", "b.json").replace(['[', ']'], "").replace("\",\"", "\" \"");
            let timeout = if fault.manifest.is_some() { 1 } else { 600 };
            let properties =
                format!("WORKING_DIRECTORY \"{}\" TIMEOUT {timeout}", project.path().display());
            let listing = format!(
                "add_test(score {command})\nset_tests_properties(score PROPERTIES {properties})\n"
            );
            project.write("build/CTestTestfile.cmake", listing);
        }
        _ => {}
    }
    start(&words)
}

/// What is wrong with how an entry point takes a fault.
fn objection(door: (&str, &str, &str), fault: &Fault) -> Option<String> {
    let (project, sound) = (Project::new(), Fault::default());
    set_up(&project, &sound);
    match fault.after.as_deref() {
        Some("itself") => _ = enter(&project, door, &sound).exits(0),
        Some(command) => _ = run(ulpgate(project.path()).arg(command)).exits(0),
        None => {}
    }
    set_up(&project, fault);
    let ran = enter(&project, door, fault);
    let said = format!("{}\n{}", ran.stdout, ran.stderr);
    let is_right = match &fault.says[..] {
        [] => ran.code == Some(0),
        any => ran.code != Some(0) && any.iter().any(|it| said.replace("\n  ", " ").contains(it)),
    };
    (!is_right).then(|| format!("exit {:?}\n{said}", ran.code))
}

#[test]
#[ignore = "needs ctest"]
fn no_fault_gets_through_any_entry_point() {
    let mut faults: BTreeMap<String, Fault> =
        toml::from_str(include_str!("../faults.toml")).unwrap();
    for (name, fault) in &faults {
        assert!(!fault.says.is_empty(), "{name} must say what it is told by");
        let mut spared = fault.spared.keys().flat_map(|doors| doors.split(' '));
        assert!(spared.all(|it| it == "python" || DOORS.iter().any(|door| door.0 == it)), "{name}");
    }
    faults.insert("no fault".into(), Fault::default());
    let pairs: Vec<_> = faults.iter().flat_map(|fault| DOORS.map(|door| (fault, door))).collect();
    let objections: Vec<_> = pairs
        .into_par_iter()
        .filter(|((_, fault), door)| {
            !fault.spared.keys().any(|it| it.split(' ').any(|it| it == door.0))
        })
        .filter_map(|((name, fault), door)| {
            Some(format!("{name} through {}: {}", door.0, objection(door, fault)?))
        })
        .collect();
    assert!(objections.is_empty(), "{}", objections.join("\n"));
}
