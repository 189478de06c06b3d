//! Tests in C and C++ that hand their values over through `include/ulpgate.h`.

use std::fs;
use std::process::Command;

use crate::common::run;
use crate::suites::Project;

/// Its argument says what to get wrong.
const SOURCE: &str = r#"
#include <ulpgate.h>
#include <math.h>
#include <time.h>
int main(int count, char **words) {
    const char *fault = count > 1 ? words[1] : "";
    const int rows = 3;
    double expected[12];
    float found[12];
    int at;
    if (!strcmp(fault, "silent")) return 0;
    for (at = 0; at < 12; at++) found[at] = (float)(expected[at] = 2 + sin(at));
    if (!strcmp(fault, "off")) found[7] += 1e-4f;
    if (!strcmp(fault, "race")) found[7] += 1e-5f * (float)(getpid() % 1000 + 1);
    if (!strcmp(fault, "zeros")) memset(expected, 0, sizeof expected), memset(found, 0, sizeof found);
    if (!strcmp(fault, "same")) ULPGATE_COMPARE("x", ULPGATE_F32, found, ULPGATE_F32, found, 12);
    if (!strcmp(fault, "type")) ULPGATE_COMPARE("x", ULPGATE_F32, expected, ULPGATE_F32, found, 12);
    ulpgate_device("Card \"A\"");
    if (!strcmp(fault, "forks")) fork(), fork();
    ULPGATE_COMPARE("sine/a b", ULPGATE_F64, expected, ULPGATE_F32, found, rows, 4);
    return 0;
}
"#;

/// One test, `sine`, whose argument is in the variable `FAULT`, and one that runs it directly.
fn project(compiler: &[&str]) -> Project {
    let project = Project::ctest(
        "add_test(NAME sine COMMAND sh -c \"exec ../sine $FAULT\")\n\
         add_test(NAME direct COMMAND ${CMAKE_SOURCE_DIR}/sine silent)",
    );
    fs::write(project.0.file("sine.c"), SOURCE).unwrap();
    let mut command = Command::new(compiler[0]);
    command.current_dir(project.0.path()).args(&compiler[1..]);
    command.args([
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-pedantic",
        "-Werror",
        "sine.c",
        "-lm",
        "-o",
        "sine",
    ]);
    run(command.arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include"))).exits(0);
    fs::write(
        project.0.file("tolerances.toml"),
        "version = 1\n[feature.sine]\nulp = 1\nulp_width = 'f32'",
    )
    .unwrap();
    project
}

#[test]
#[ignore = "needs CMake and a C compiler"]
fn handed_values_are_judged_by_the_limits_and_the_evidence_rules() {
    for compiler in [&["cc", "-std=c99"][..], &["c++", "-std=c++11", "-xc++"]] {
        let project = project(compiler);
        let with = |fault: &str| run(project.command("-E direct").env("FAULT", fault));
        with("").exits(0).says("2 ok").says("would have caught zeros");
        with("forks").exits(0).says("5 ok");
        with("off")
            .exits(1)
            .says("FAIL sine / sine/a b / reference vs candidate")
            .says("element [1, 3]")
            .says("f32 ULP");
        with("zeros").exits(1).says("the reference is 0 throughout");
        with("same").exits(1).says("one array");
        with("type").exits(1).says("the type that is stated");
        run(&mut project.command("-R direct")).exits(1).says("it handed over none");
        run(&mut Command::new(project.0.file("sine"))).exits(1).says("nothing judges it");
    }
}

#[test]
#[ignore = "needs CMake and a C compiler"]
fn handed_values_are_calibrated() {
    let project = project(&["cc"]);
    let calibrate =
        |fault| run(project.0.ulpgate("calibrate sine --tests build --write").env("FAULT", fault));
    calibrate("race").exits(1).says("nondeterministic");
    calibrate("off").exits(0).says("calibrated on Card");
    run(project.command("-E direct").env("FAULT", "off")).exits(0).says("override");
}
