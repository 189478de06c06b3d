//! Real CMake and Meson projects whose tests are the fake child.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::common::{Ran, read_json, run};
use crate::{Scratch, fake_child};

pub struct Project(pub Scratch);

/// A finished `ulpgate test` and its report.
pub struct Tested {
    pub ran: Ran,
    pub cells: Vec<Value>,
}

impl Project {
    /// `fake(NAME "STEPS" PROPERTY VALUE ..)` adds a test.
    fn cmake(generator: &str, tests: &str) -> Self {
        let scratch = Scratch::new();
        let head = r#"
            cmake_minimum_required(VERSION 3.22)
            project(suite NONE)
            enable_testing()
            function(fake name steps)
              cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "")
              separate_arguments(steps)
              add_test(NAME ${name} COMMAND ${CHILD} ${steps})
              set_tests_properties(${name} PROPERTIES LABELS fake ${arg_UNPARSED_ARGUMENTS})
            endfunction()
        "#;
        fs::write(scratch.file("CMakeLists.txt"), format!("{head}{tests}")).unwrap();
        let child = format!("-DCHILD:FILEPATH={}", fake_child().display());
        let mut cmake = Command::new("cmake");
        run(cmake.current_dir(scratch.path()).args(["-B", "build", "-G", generator, &child]))
            .exits(0);
        Self(scratch)
    }

    pub fn ctest(tests: &str) -> Self {
        Self::cmake("Ninja", tests)
    }

    pub fn meson(tests: &str) -> Self {
        let scratch = Scratch::new();
        let head =
            format!("project('suite')\nchild = find_program('''{}''')", fake_child().display());
        fs::write(scratch.file("meson.build"), format!("{head}\n{tests}")).unwrap();
        run(Command::new("meson").current_dir(scratch.path()).args(["setup", "build"])).exits(0);
        Self(scratch)
    }

    pub fn command(&self, flags: &str) -> Command {
        let mut command = self.0.ulpgate(&format!("test build --json-out report.json {flags}"));
        command.env("INHERITED", "outer");
        command
    }

    pub fn test(&self, flags: &str) -> Tested {
        let ran = run(&mut self.command(flags));
        assert!(self.0.file("report.json").exists(), "{ran:?}");
        let cells = self.cells();
        fs::remove_file(self.0.file("report.json")).unwrap();
        Tested { ran, cells }
    }

    fn cells(&self) -> Vec<Value> {
        read_json(&self.0.file("report.json"))["cells"].as_array().unwrap().clone()
    }
}

impl Tested {
    /// Each test's name starts with the verdict that it must get.
    #[track_caller]
    fn verdicts_are_as_named(&self, count: usize) -> &Ran {
        for cell in &self.cells {
            let status = cell["status"].as_str().unwrap().to_lowercase();
            assert!(cell["feature"].as_str().unwrap().starts_with(&status), "{cell:#}");
        }
        assert_eq!(self.cells.len(), count, "{}", self.ran.stdout);
        &self.ran
    }
}

#[test]
fn a_folder_that_is_no_build_cannot_start() {
    run(&mut Scratch::new().ulpgate("test .")).exits(2).says("is not a build folder");
    run(&mut Scratch::new().ulpgate("test absent")).exits(2).says("cannot open absent");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn ctest_statuses_and_patterns_decide_each_verdict() {
    let project = Project::ctest(
        r#"
        fake(ok "say fine")
        fake(fail "say last-words exit 3")
        fake(fail_handed_over "spawn { sleep 300 exit 3 }")
        fake(error_crash "crash")
        fake(error_slow "sleep 60000" TIMEOUT 0.3)
        fake(ok_will_fail "exit 1" WILL_FAIL ON)
        fake(fail_will_fail "exit 0" WILL_FAIL ON)
        fake(error_will_fail_crash "crash" WILL_FAIL ON)
        fake(error_will_fail_slow "sleep 60000" WILL_FAIL ON TIMEOUT 0.3)
        fake(ok_pattern "say a warn b exit 1" PASS_REGULAR_EXPRESSION "never;^a.b")
        fake(fail_pattern_absent "say a" PASS_REGULAR_EXPRESSION b)
        fake(error_pattern_then_crash "say a crash" PASS_REGULAR_EXPRESSION a)
        fake(fail_pattern "warn mismatch" FAIL_REGULAR_EXPRESSION mism)
        fake(fail_flood "flood 9000000 say mismatch flood 9000000" FAIL_REGULAR_EXPRESSION mism)
        fake(skip_pattern "say no-gpu exit 1" SKIP_REGULAR_EXPRESSION no-gpu)
        fake(skip_status "exit 77" SKIP_RETURN_CODE 77)
        fake(fail_77 "exit 77")
        fake(skip_printed "say SKIP")
        fake(fail_printed_skip "say SKIP exit 1")
        fake(skip_disabled "exit 1" DISABLED ON)
        fake(error_needs_file "exit 0" REQUIRED_FILES absent.yuv)
        fake(skip_handed_over "spawn { sleep 300 exit 77 }" SKIP_RETURN_CODE 77)
        fake(fail_handed_over_will_fail "spawn { sleep 300 exit 3 }" WILL_FAIL ON)
        add_test(NAME error_not_built COMMAND ${CMAKE_BINARY_DIR}/absent)
        "#,
    );
    let tested = project.test("-j 4 --junit-out report.xml --md-out report.md");
    tested.verdicts_are_as_named(24).exits(1).says("| last-words").says("is it built?");
    tested.ran.says("a process that it started exited with status 3");
    let read = |name| fs::read_to_string(project.0.file(name)).unwrap();
    assert!(read("report.xml").contains(r#"tests="24""#));
    assert!(read("report.md").contains("timed out after 0.3 s"));
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn ctest_gives_each_test_its_environment_and_folder() {
    let project = Project::ctest(
        r#"
        fake(ok_set "env A env B" ENVIRONMENT "A=1;B=x=y" PASS_REGULAR_EXPRESSION "<1>.<x=y>")
        fake(ok_not_leaked "env A" PASS_REGULAR_EXPRESSION "<unset>")
        fake(ok_unset "env INHERITED" ENVIRONMENT_MODIFICATION INHERITED=unset:
             PASS_REGULAR_EXPRESSION "<unset>")
        fake(ok_modified "env INHERITED env A" ENVIRONMENT A=1 ENVIRONMENT_MODIFICATION
             "INHERITED=path_list_prepend:in;INHERITED=string_append:most;A=set:2;A=reset:"
             PASS_REGULAR_EXPRESSION "<in.outermost>.<1>")
        fake(ok_folder "need CMakeLists.txt" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
        fake(ok_default_folder "need CMakeCache.txt")
        fake(ok_relative_folder "need CMakeLists.txt" WORKING_DIRECTORY ..)
        add_test(NAME ok_words COMMAND ${CHILD} say "" say "a\;b" say [[\${c}]] say d)
        set_tests_properties(ok_words PROPERTIES PASS_REGULAR_EXPRESSION "^\na.+b\n.+\nd")
        "#,
    );
    project.test("").verdicts_are_as_named(8).exits(0);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn fixtures_surround_their_tests_even_under_a_filter() {
    let project = Project::ctest(
        r#"
        fake(ok_cleanup "remove used remove data" FIXTURES_CLEANUP data)
        fake(ok_user "need data alive server sleep 200 create used" FIXTURES_REQUIRED server)
        fake(ok_server "need data spawn { live server sleep 60000 } await server"
             FIXTURES_SETUP server FIXTURES_REQUIRED data)
        fake(ok_setup "sleep 200 create data" FIXTURES_SETUP data)
        set_tests_properties(ok_user PROPERTIES FIXTURES_REQUIRED "server;data")

        fake(fail_setup "exit 1" FIXTURES_SETUP broken)
        fake(error_blocked "create ran" FIXTURES_REQUIRED broken)
        fake(ok_cleanup_anyway "exit 0" FIXTURES_CLEANUP broken)

        add_test(NAME ok_builder COMMAND ${CMAKE_COMMAND} -E copy ${CHILD} late.exe)
        add_test(NAME ok_built_late COMMAND ${CMAKE_BINARY_DIR}/late.exe)
        set_tests_properties(ok_builder PROPERTIES FIXTURES_SETUP built)
        set_tests_properties(ok_built_late PROPERTIES FIXTURES_REQUIRED built)
        fake(skip_idle "say SKIP" FIXTURES_REQUIRED built)
        "#,
    );
    project.test("-j 4 -R user").verdicts_are_as_named(4).exits(0);
    crate::eventually(|| project.0.has_ended("build/server"));
    project.test("-R blocked").verdicts_are_as_named(3).exits(1).says("setup fail_setup failed");
    assert!(!project.0.file("build/ran").exists());
    project.test("-R late").verdicts_are_as_named(2).exits(0);
    project.test("-R idle").ran.exits(1).says("only fixtures passed");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn tests_run_side_by_side_unless_they_ask_not_to() {
    let project = Project::ctest(
        r#"
        fake(ok_meet_a "create a await b" TIMEOUT 20)
        fake(ok_meet_b "create b await a" TIMEOUT 20)
        fake(ok_second "need first" DEPENDS ok_first)
        fake(ok_first "sleep 300 create first")
        foreach(n 1 2 3)
          fake(ok_locked_${n} "create gpu sleep 100 remove gpu" RESOURCE_LOCK gpu)
        endforeach()
        fake(ok_serial "create gpu create wide sleep 200 remove gpu remove wide" RUN_SERIAL ON)
        foreach(n 1 2)
          fake(ok_wide_${n} "create wide sleep 200 remove wide" PROCESSORS 5)
        endforeach()
        "#,
    );
    project.test("-j 8").verdicts_are_as_named(10).exits(0);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_run_that_proves_nothing_fails() {
    let project = Project::ctest(
        r#"
        fake(ok "exit 0" LABELS quick)
        fake(skip "say SKIP")
        fake(error_slow "sleep 60000" TIMEOUT 100)
        fake(hen "exit 0" DEPENDS egg)
        fake(egg "exit 0" DEPENDS hen)
        "#,
    );
    project.test("--suite quick").verdicts_are_as_named(1).exits(0);
    project.test("--no-suite quick -E hen|egg|slow").verdicts_are_as_named(1).exits(1);
    project.test("-R slow --timeout 0.2").verdicts_are_as_named(1).says("after 0.2 s");
    project.test("-R slow --timeout-multiplier 0.002").verdicts_are_as_named(1).says("after 0.2 s");
    project.test("-R typo").ran.exits(1).says("no test matches");
    project.test("-R ok -R typo").ran.exits(1).says("no test matches");
    run(&mut project.command("")).exits(2).says("ctest ran no test").says("cycle");
    assert_eq!(
        run(&mut project.0.ulpgate("test build --list -R e.g|ok")).exits(0).stdout,
        "ok\negg\n"
    );
    Project::ctest("").test("").verdicts_are_as_named(0).exits(1);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_folder_with_several_configurations_needs_one_named() {
    let project = Project::cmake(
        "Ninja Multi-Config",
        r#"
        fake(ok_config "say $<CONFIG>" PASS_REGULAR_EXPRESSION Release)
        add_test(NAME fail_in_debug COMMAND ${CHILD} exit 1 CONFIGURATIONS Debug)
        "#,
    );
    project.test("-C Release").verdicts_are_as_named(1).exits(0);
    project.test("-C Debug -R debug").verdicts_are_as_named(1).exits(1);
    for flags in ["", "-C Relaese"] {
        run(&mut project.command(flags)).exits(2).says("--config: Debug, Release");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs CMake and Ninja"]
fn an_interrupted_suite_accounts_for_the_tests_that_never_ran() {
    let project = Project::ctest(
        r#"
        fake(ok "exit 0")
        fake(error_running "live running sleep 60000")
        fake(error_waiting "exit 0")
        "#,
    );
    let ulpgate = project.command("").stdout(std::process::Stdio::null()).spawn().unwrap();
    project.0.await_file("build/running");
    assert_eq!(crate::interrupt(ulpgate, libc::SIGINT), Some(130));
    assert!(project.0.has_ended("build/running"));
    let statuses: Vec<_> = project.cells().iter().map(|cell| cell["status"].clone()).collect();
    assert_eq!(statuses, ["OK", "ERROR", "ERROR"]);
}

#[test]
#[ignore = "needs Meson and Ninja"]
fn meson_statuses_and_tap_decide_each_verdict() {
    let project = Project::meson(
        "
test('ok', child, suite: 'quick')
test('ok', child, args: ['need', 'meson.build'], workdir: meson.current_source_dir())
test('ok_default_folder', child, args: ['need', 'build.ninja'], suite: 'quick')
test('fail_handed_over', child, args: ['spawn', '{', 'sleep', '300', 'exit', '3', '}'])
test('fail', child, args: ['exit', '1'])
test('skip_77', child, args: ['exit', '77'])
test('skip_printed', child, args: ['warn', 'SKIP: no GPU'])
test('ok_should_fail', child, args: ['exit', '1'], should_fail: true)
test('ok_should_abort', child, args: ['abort'], should_fail: true)
test('fail_should_fail', child, should_fail: true)
test('error_99', child, args: ['exit', '99'], should_fail: true)
test('error_slow', child, args: ['sleep', '60000'], timeout: 1, should_fail: true)
test('ok_tap', child, args: ['say', '1..2', 'say', 'ok', 'say', 'ok # SKIP', 'warn', 'not ok'], protocol: 'tap')
test('fail_tap', child, args: ['say', '1..1', 'say', 'not ok 1'], protocol: 'tap')
test('error_tap_short', child, args: ['say', '1..169', 'say', 'ok 1'], protocol: 'tap')
test('error_tap_status', child, args: ['say', '1..1', 'say', 'ok', 'exit', '1'], protocol: 'tap')
test('skip_tap', child, args: ['say', '1..0 # SKIP no GPU'], protocol: 'tap')
test('ok_late', child, args: ['need', 'early'])
test('ok_early', child, args: ['sleep', '200', 'create', 'early'], priority: 9, is_parallel: false)
",
    );
    let tested = project.test("-j 20");
    tested.verdicts_are_as_named(19).exits(1).says("planned 169 subtests and ran 1").says("ok (2)");
    for suite in ["quick", "suite:quick"] {
        project.test(&format!("--suite {suite}")).verdicts_are_as_named(2).exits(0);
    }
}

#[test]
#[ignore = "needs Meson and Ninja"]
fn meson_environments_and_setups_apply() {
    let project = Project::meson(
        "
longer = environment()
longer.append('INHERITED', 'inner', separator: '+')
test('fail_shows', child, args: ['env', 'INHERITED', 'env', 'MODE', 'exit', '1'], env: longer)
test('skip_slow', child, suite: 'slow')
add_test_setup('usual', env: {'MODE': 'usual'}, exclude_suites: 'slow', is_default: true)
add_test_setup('wrapped', exe_wrapper: [child, 'say', 'wrapper', 'exit', '5'])
",
    );
    project.test("").verdicts_are_as_named(2).says("| <outer+inner>").says("| <usual>");
    project.test("--setup wrapped -R shows").verdicts_are_as_named(1).says("with status 5");
    run(&mut project.command("--setup typo")).exits(2).says("suite:usual, suite:wrapped");
}

#[test]
#[ignore = "needs CMake, Meson, Ninja and a C compiler"]
fn a_compiled_test_is_an_error_until_it_is_built() {
    let scratch = Scratch::new();
    let cmake = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nenable_testing()\n\
                 add_library(l SHARED l.c)\nadd_executable(t t.c)\ntarget_link_libraries(t l)\n\
                 add_test(NAME t COMMAND t)";
    let meson = "project('p', 'c')\n\
                 test('t', executable('t', 't.c', link_with: shared_library('l', 'l.c')))";
    for (name, text) in [
        ("l.c", "int zero(void) { return 0; }"),
        ("t.c", "int zero(void); int main(void) { return zero(); }"),
        ("CMakeLists.txt", cmake),
        ("meson.build", meson),
    ] {
        fs::write(scratch.file(name), text).unwrap();
    }
    let tool = |program, words: &str| {
        run(Command::new(program).current_dir(scratch.path()).args(words.split(' '))).exits(0);
    };
    for (system, words) in [("cmake", "-G Ninja -B cmake"), ("meson", "setup meson")] {
        tool(system, words);
        run(&mut scratch.ulpgate(&format!("test {system}"))).exits(1).says("not run");
        tool("ninja", &format!("-C {system}"));
        run(&mut scratch.ulpgate(&format!("test {system}"))).exits(0).says("1 ok");
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs CMake 4.4, whose folder of programs is in ULPGATE_NEW_CMAKE"]
fn tests_that_ctest_discovers_are_planned_and_each_is_judged() {
    let folder = std::env::var("ULPGATE_NEW_CMAKE").expect("set ULPGATE_NEW_CMAKE, or run ci/test");
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let project = Project(Scratch::new());
    let lists = r#"
        cmake_minimum_required(VERSION 4.4)
        project(suite NONE)
        enable_testing()
        discover_tests(COMMAND sh ${CMAKE_SOURCE_DIR}/tests.sh DISCOVERY_ARGS list
            DISCOVERY_MATCH "^(.+)$" TEST_NAME "found.\\1" TEST_ARGS "\\1" "a;b")
        add_test(NAME stated COMMAND true)
    "#;
    let script =
        "case $1,$2 in list,) printf 'a/good one\\nbad\\n';; *good*,'a;b') ;; *) exit 1; esac";
    fs::write(project.0.file("CMakeLists.txt"), lists).unwrap();
    fs::write(project.0.file("tests.sh"), script).unwrap();
    let mut cmake = Command::new(format!("{folder}/cmake"));
    run(cmake.current_dir(project.0.path()).args(["-B", "build", "-G", "Ninja"])).exits(0);
    run(project.command("").env("PATH", &path))
        .exits(1)
        .says("2 ok, 1 failed")
        .says("FAIL found.bad");
    run(project.command("-R good").env("PATH", &path)).exits(0).says("1 ok");
}
