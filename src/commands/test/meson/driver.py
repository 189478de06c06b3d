"""Lists or runs a Meson build's tests with `meson test` itself. Run by `meson runpython`.

Its command line cannot choose one of two tests that share a name, nor add a wrapper to that of a
test setup, and its log does not say which test a result belongs to. So this calls its code, and
steps in at those three points. If a version of Meson has moved one, tests lack a verdict and fail.
"""

from __future__ import annotations

import json
import os
import sys

from mesonbuild import mtest

# Older versions of Meson let a test pass after a sanitizer has found a fault in it.
FAULT_FINDERS = {
    "ASAN_OPTIONS": "halt_on_error=1:abort_on_error=1",
    "MSAN_OPTIONS": "halt_on_error=1:abort_on_error=1",
    "UBSAN_OPTIONS": "halt_on_error=1:abort_on_error=1:print_stacktrace=1",
}

scratch = sys.argv[1]
with open(os.path.join(scratch, "request.json"), encoding="utf-8") as file:
    request = json.load(file)
flags = ["-C", request["folder"], "--no-rebuild", "--logbase", os.path.join(scratch, "log")]
if request["setup"]:
    flags.append(f"--setup={request['setup']}")

Harness, Runner = mtest.TestHarness, mtest.SingleTestRunner
get_tests, get_test_runner = Harness.get_tests, Harness.get_test_runner
process_test_result, run_subprocess = Harness.process_test_result, Runner._run_subprocess


def answer(value: object) -> None:
    with open(os.path.join(scratch, "answer.json"), "a", encoding="utf-8") as file:
        file.write(json.dumps(value) + "\n")


def should_fail(test: mtest.TestSerialisation) -> bool:
    # Later versions of Meson renamed it.
    return bool(test.should_fail if hasattr(test, "should_fail") else test.expected_fail)


def take_built_program(test: mtest.TestSerialisation) -> str | None:
    """Meson would refuse the whole suite for one program that is not built."""
    is_built, test.cmd_is_built = test.cmd_is_built, False
    program = getattr(test, "exe_fname", test.fname[0]) if is_built else None
    test.cmd_is_built = is_built and os.path.isfile(os.path.join(request["folder"], program))
    return program


def describe(
    harness: Harness, test: mtest.TestSerialisation, is_suitable: bool
) -> dict[str, object]:
    built = take_built_program(test)
    # Later versions also ask which repetition this is.
    runner = get_test_runner(harness, test, *[0] * (get_test_runner.__code__.co_argcount - 2))
    if runner.options.gdb:
        sys.exit("this test setup runs the tests in gdb, which does not hand back their status")
    return {
        "name": test.name,
        "suites": test.suite,
        "excluded_by_setup": not is_suitable,
        "built": built,
        "runs_here": runner.cmd is not None,
        "timeout": runner.timeout or 0,
        "speaks_tap": str(test.protocol) == "tap",
        "should_fail": should_fail(test),
    }


def list_tests(harness: Harness) -> int:
    os.chdir(request["folder"])
    try:
        suitable = {id(test) for test in get_tests(harness)}
    except SystemExit as refusal:
        sys.exit(f"{refusal} There are: {', '.join(harness.build_data.test_setups) or 'none'}")
    answer([describe(harness, test, id(test) in suitable) for test in harness.tests])
    return 0


def chosen_tests(harness: Harness, *_: object, **__: object) -> list[mtest.TestSerialisation]:
    for number, test in enumerate(harness.tests):
        test.ulpgate_number = number
        take_built_program(test)
    return [harness.tests[number] for number in request["tests"]]


def needs_a_shell(program: str) -> bool:
    """Meson cannot start a script with no `#!`, but the stand-in's C library would."""
    if os.name == "nt" or os.sep not in program or not os.access(program, os.R_OK | os.X_OK):
        return False
    with open(program, "rb") as file:
        start = file.read(128)
    return not start.startswith(b"#!") and b"\0" not in start


async def run_stand_in(runner: Runner, args: list[str], **how: object) -> mtest.TestSubprocess:
    # An abort would be just what such a test needs to pass.
    if not should_fail(runner.test):
        for name, value in FAULT_FINDERS.items():
            how["env"][name] = how["env"].get(name) or value
    how["env"].setdefault("MESON_TEST_ITERATION", "1")
    if not needs_a_shell(args[0]):
        args = request["stand_in"] + [str(runner.test.ulpgate_number)] + args
        # The stand-in holds the test to the limit that was listed.
        runner.runobj.timeout = None
    return await run_subprocess(runner, args, **how)


def record_result(harness: Harness, run: mtest.TestRun) -> None:
    reason = getattr(run, "additional_error", "").strip()
    answer({"number": run.test.ulpgate_number, "result": run.res.value, "reason": reason})
    process_test_result(harness, run)


if "tests" in request:
    Harness.get_tests, Harness.process_test_result = chosen_tests, record_result
    Runner._run_subprocess = run_stand_in
    flags += ["--num-processes", str(request["jobs"])]
else:
    Harness.doit = list_tests
# Some versions return the number of failures, and 256 of them would exit with 0.
sys.exit(1 if mtest.run_with_args(flags) else 0)
