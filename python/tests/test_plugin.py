"""A run of pytest takes its project's limits, and gives one report."""

import json
import subprocess
import sys
from pathlib import Path

TESTS = """
import numpy as np, pytest, ulpgate
values = np.arange(1.0, 9.0)

def test_near(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ulpgate.assert_agree(values, values + 0.001)
    ulpgate.assert_agree(values, values + 0.002)

def test_expected():
    with pytest.raises(AssertionError):
        ulpgate.assert_agree(values, values + 1)

def test_far():
    ulpgate.assert_agree(values, values + 0.5)

def test_other():
    assert False
"""


def run(*arguments):
    Path("project").mkdir(exist_ok=True)
    Path("project/test_a.py").write_text(TESTS)
    Path("project/tolerances.toml").write_text("version = 1\n[default]\nabs = 0.01\n")
    command = [sys.executable, "-m", "pytest", "project", "--ulpgate-out=r.json", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def verdicts():
    report = json.loads(Path("r.json").read_text())
    cells = {cell["feature"].split("::")[-1]: cell["status"] for cell in report["cells"]}
    return report["passed"], cells


def test_each_comparison_is_a_cell_named_after_its_test():
    ran = run("--ulpgate-out=r.html")
    assert ran.returncode == 1 and "FAILED: 2 ok, 1 failed" in ran.stdout
    assert verdicts() == (False, {"test_near": "OK", "test_near #2": "OK", "test_far": "FAIL"})
    assert "test_far" in Path("r.html").read_text()


def test_the_report_passes_only_if_the_run_did_and_compared_something():
    assert run("-k", "near or expected").returncode == 0 and verdicts()[0]
    assert run("-k", "near or other").returncode == 1 and not verdicts()[0]
    assert run("-k", "expected").returncode == 0 and not verdicts()[0]


def test_a_report_replaces_no_other_file():
    Path("r.json").write_text("[1, 2]")
    ran = run()
    assert ran.returncode == 4 and "r.json is no report" in ran.stderr
    assert Path("r.json").read_text() == "[1, 2]"
