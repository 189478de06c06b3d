//! `ulpgate test` beside the real `ctest` and `meson test`: it never passes what they fail.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use crate::common::{Ran, run};
use crate::suites::{Project, Tested};
use crate::{Scratch, fake_child};

/// Whether the real tool passes the project.
fn tool_passes(project: &Project, words: &str) -> bool {
    let mut words = words.split_whitespace();
    let mut tool = Command::new(words.next().unwrap());
    tool.args(words).current_dir(project.0.file("build")).output().unwrap().status.success()
}

/// A build folder of these files, in which `CHILD` is the fake child.
fn ctest_folder(files: &[(&str, &str)]) -> Project {
    let scratch = Scratch::new();
    let slashed = |path: std::path::PathBuf| path.display().to_string().replace('\\', "/");
    for (name, text) in files {
        let path = scratch.file("build").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = text.replace("CHILD", &format!("\"{}\"", slashed(fake_child())));
        fs::write(path, text.replace("FOLDER", &slashed(scratch.file("build")))).unwrap();
    }
    Project(scratch)
}

const TESTS: &str = "CTestTestfile.cmake";
const CUSTOM: &str = "CTestCustom.cmake";

#[test]
#[ignore = "needs CMake"]
fn each_suite_that_ctest_fails_is_failed() {
    let with = |steps: &str, properties: &str| {
        format!("add_test(t CHILD {steps})\nset_tests_properties(t PROPERTIES {properties})\n")
    };
    let one_gpu = r#"{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0"}]}]}"#;
    let two_gpus =
        with("", "RESOURCE_GROUPS gpus:2") + "set(CTEST_RESOURCE_SPEC_FILE [[FOLDER/r]])";
    let cases: [&[(&str, &str)]; 11] = [
        &[
            (TESTS, "add_test(t CHILD sleep 9000)"),
            ("DartConfiguration.tcl", "BuildDirectory: FOLDER\nTimeOut: 1\n"),
        ],
        &[(TESTS, &with("say go sleep 9000", r#"TIMEOUT_AFTER_MATCH "0.2;go""#))],
        &[(TESTS, &two_gpus), ("r", one_gpu)],
        &[(TESTS, &with("say é", "PASS_REGULAR_EXPRESSION ^.\\n"))],
        &[(
            TESTS,
            &with("byte 255", "FAIL_REGULAR_EXPRESSION ^[^a]\\n PASS_REGULAR_EXPRESSION ^\u{fffd}"),
        )],
        &[(TESTS, "add_test(t CHILD)"), (CUSTOM, "set(CTEST_CUSTOM_PRE_TEST [[CHILD exit 1]])")],
        &[
            (TESTS, "add_test(t CHILD create dirt)"),
            (CUSTOM, "set(CTEST_CUSTOM_POST_TEST [[CHILD create dirt]])"),
        ],
        &[(TESTS, "add_test(t CHILD forbid STRICT)"), (CUSTOM, "set(ENV{STRICT} 1)")],
        &[(TESTS, "add_test(t CHILD forbid STRICT)"), ("CTestCustom.ctest", "set(ENV{STRICT} 1)")],
        &[
            (TESTS, "subdirs(a b)"),
            ("a/CTestTestfile.cmake", "add_test(t CHILD)"),
            ("b/CTestTestfile.cmake", "add_test(t CHILD exit 1)"),
        ],
        // The second is not built, and must not borrow the first one's program.
        &[(
            TESTS,
            "add_test(s CHILD)\nadd_test(t CHILD)\nadd_test(t absent)\nset_tests_properties(t PROPERTIES DEPENDS s)",
        )],
    ];
    std::thread::scope(|scope| {
        for files in cases {
            scope.spawn(move || {
                assert!(!tool_passes(&ctest_folder(files), "ctest"), "{files:?}");
                let ours = ctest_folder(files).command("").output().unwrap();
                assert!(matches!(ours.status.code(), Some(1 | 2)), "{files:?} {ours:?}");
            });
        }
    });
}

#[test]
#[ignore = "needs CMake"]
fn ctests_own_settings_apply_once_and_in_the_build_folder() {
    let custom = "set(CTEST_CUSTOM_PRE_TEST [[CHILD say hello create ready]])\n\
                  set(CTEST_CUSTOM_POST_TEST [[CHILD remove ready]])\n\
                  set(CTEST_CUSTOM_TESTS_IGNORE ignored)";
    let tests =
        "add_test(ignored CHILD exit 1)\nadd_test(other CHILD)\nadd_test(t CHILD need ready)";
    let settings = ("DartConfiguration.tcl", "BuildDirectory: FOLDER\nTimeOut: 1500\n");
    let project = ctest_folder(&[(TESTS, tests), (CUSTOM, custom), settings]);
    assert!(tool_passes(&project, "ctest"));
    project.test("").ran.exits(0).says("2 ok");
    project.test("-R ^t").ran.exits(0).says("1 ok");

    // What cannot be applied from another folder is refused.
    let project =
        ctest_folder(&[(TESTS, tests), (CUSTOM, "include(./more.cmake)"), ("more.cmake", "")]);
    run(&mut project.command("")).exits(2).says("CTestCustom");
}

#[cfg(unix)]
#[test]
#[ignore = "needs CMake"]
fn a_daemon_may_not_keep_the_output_that_the_tool_waits_for() {
    let tests =
        "add_test(t CHILD escape { sleep 60000 })\nset_tests_properties(t PROPERTIES TIMEOUT 1)";
    ctest_folder(&[(TESTS, tests)]).test("").ran.exits(1);
}

/// The names of the tests that end with one of `statuses`.
fn named(tested: &Tested, statuses: &[&str]) -> BTreeSet<String> {
    let cells = tested.cells.iter().filter(|cell| statuses.iter().any(|s| cell["status"] == *s));
    cells.map(|cell| cell["feature"].as_str().unwrap().to_owned()).collect()
}

fn failed_by_meson(project: &Project, log: &str) -> BTreeSet<String> {
    let log = fs::read_to_string(project.0.file("build/meson-logs").join(log)).unwrap();
    let results = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let failed =
        results.filter(|test| !["OK", "EXPECTEDFAIL", "SKIP"].iter().any(|r| test["result"] == *r));
    let bare = |name: &str| name.rsplit([' ', ':']).next().unwrap().to_owned();
    failed.map(|test| bare(test["name"].as_str().unwrap())).collect()
}

#[track_caller]
fn fails_all<'a>(tested: &'a Tested, theirs: &BTreeSet<String>) -> &'a Ran {
    let missed: Vec<_> = theirs.difference(&named(tested, &["FAIL", "ERROR"])).cloned().collect();
    assert!(missed.is_empty(), "only the real tool fails {missed:?}");
    tested.ran.exits(1)
}

#[test]
#[ignore = "needs Meson and Ninja"]
fn each_test_that_meson_fails_is_failed() {
    // Newer versions of Meson tell a wrapper of this name to fail the test.
    let wrappers = Scratch::new();
    let valgrind = wrappers.file(&format!("valgrind{}", std::env::consts::EXE_SUFFIX));
    fs::copy(fake_child(), &valgrind).unwrap();
    let project = Project::meson(&format!(
        "
test('ok', child)
test('tap_77', child, args: ['say', '1..1', 'say', 'not ok', 'exit', '77'], protocol: 'tap')
test('tap_crash', child, args: ['say', '1..1', 'abort'], protocol: 'tap', should_fail: true)
test('ubsan', child, args: ['forbid', 'UBSAN_OPTIONS'], env: ['UBSAN_OPTIONS='])
test('slow_ok', child, suite: 'slow')
test('slow', child, args: ['exit', '1'], suite: ['slow', 'gpu'])
add_test_setup('usual', exclude_suites: 'gpu')
add_test_setup('debug', gdb: true)
add_test_setup('checked', exe_wrapper: ['''{}''', 'forbid', 'VALGRIND_OPTS', 'exit', '0'])
",
        valgrind.display()
    ));
    assert!(!tool_passes(&project, "meson test --no-rebuild"));
    let mut failed = failed_by_meson(&project, "testlog.json");
    assert!(failed.contains("tap_77") && failed.contains("tap_crash"), "{failed:?}");
    failed.insert("ubsan".into());
    fails_all(&project.test(""), &failed);

    assert!(!tool_passes(&project, "meson test --no-rebuild --setup usual --suite slow"));
    project.test("--setup usual --suite slow").ran.exits(1);
    project.test("--setup usual -R slow").ran.exits(0).says("excludes its suite");

    let passes = tool_passes(&project, "meson test --no-rebuild --setup checked ok");
    project.test("--setup checked -R ^ok").ran.exits(i32::from(!passes));
    run(&mut project.command("--setup debug")).exits(2).says("gdb");
}

const MIXED: usize = 60;
const LINES: [&str; 9] =
    ["1..1", "1..2", "ok", "ok", "not ok", "ok # SKIP", "not ok # TODO", "Bail out!", "é"];
const ENDINGS: [&str; 8] = ["", "", "", "", "'exit' '1'", "'exit' '77'", "'exit' '99'", "'abort'"];

/// `MIXED` tests, each as its quoted steps and some of `properties`.
fn mix(seed: u64, properties: &[&'static str]) -> Vec<(Vec<String>, Vec<&'static str>)> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut below = |count: usize| random.next_u32() as usize % count;
    let mut one = |_| {
        let mut steps = Vec::new();
        for _ in 0..below(4) {
            steps.extend(["'say'".into(), format!("'{}'", LINES[below(LINES.len())])]);
        }
        steps.extend(ENDINGS[below(ENDINGS.len())].split_whitespace().map(String::from));
        (steps, properties.iter().copied().filter(|_| below(properties.len()) == 0).collect())
    };
    (0..MIXED).map(&mut one).collect()
}

#[test]
#[ignore = "needs CMake"]
fn a_random_mix_of_ctest_properties_fails_the_same_tests() {
    let properties = [
        "WILL_FAIL ON",
        "DISABLED ON",
        "SKIP_RETURN_CODE 77",
        "SKIP_REGULAR_EXPRESSION TODO",
        "PASS_REGULAR_EXPRESSION ok",
        "FAIL_REGULAR_EXPRESSION \"not;^..\\n\"",
        "REQUIRED_FILES absent",
        "TIMEOUT 500",
        "DEPENDS t0 FIXTURES_REQUIRED f",
    ];
    for seed in [1, 2] {
        let mut tests = format!("add_test(t0 CHILD exit {})\n", seed - 1);
        tests += "set_tests_properties(t0 PROPERTIES FIXTURES_SETUP f)\n";
        for (n, (steps, properties)) in (1..).zip(mix(seed, &properties)) {
            let (steps, properties) = (steps.join(" ").replace('\'', "\""), properties.join(" "));
            tests += &format!("add_test(t{n} CHILD {steps})\n");
            tests += &format!("set_tests_properties(t{n} PROPERTIES LABELS a {properties})\n");
        }
        let project = ctest_folder(&[(TESTS, &tests)]);
        assert!(!tool_passes(&project, "ctest -j 4"));
        let log = project.0.file("build/Testing/Temporary/LastTestsFailed.log");
        let log = fs::read_to_string(log).unwrap();
        let failed = log.lines().map(|line| line.split_once(':').unwrap().1.to_owned()).collect();
        let tested = project.test("-j 4");
        assert_eq!(named(&tested, &["FAIL", "ERROR"]), failed, "{tests}");
        assert!(named(&tested, &["OK"]).len() > 5);
    }
}

#[test]
#[ignore = "needs Meson and Ninja"]
fn a_random_mix_of_meson_properties_fails_at_least_the_same_tests() {
    let mixed = mix(3, &["should_fail: true", "protocol: 'tap'", "is_parallel: false"]);
    let line = |(n, (steps, properties)): (usize, &(Vec<String>, Vec<&str>))| {
        format!("test('t{n}', child, args: [{}], {})\n", steps.join(", "), properties.join(", "))
    };
    let project = Project::meson(&mixed.iter().enumerate().map(line).collect::<String>());
    assert!(!tool_passes(&project, "meson test --no-rebuild"));
    let (failed, tested) = (failed_by_meson(&project, "testlog.json"), project.test(""));
    fails_all(&tested, &failed);
    // Only of TAP does ulpgate ask more than Meson does.
    for name in named(&tested, &["FAIL", "ERROR"]).difference(&failed) {
        assert!(
            mixed[name[1..].parse::<usize>().unwrap()].1.contains(&"protocol: 'tap'"),
            "{name}"
        );
    }
    assert!(named(&tested, &["OK"]).len() > 5);
}
