"""Prints a Meson build's tests as JSON. Run by `meson runpython`, with BUILD_DIR [SETUP].

`meson introspect --tests` leaves out `should_fail`, test setups and wrappers, and turns an
appended variable into a replaced one. So this reads the listing that `meson test` itself reads.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
from typing import TYPE_CHECKING

from mesonbuild import build

if TYPE_CHECKING:
    from mesonbuild.backend.backends import TestSerialisation

folder = sys.argv[1]
project = build.load(folder)
setup_name = sys.argv[2] if len(sys.argv) > 2 else project.test_setup_default_name


def setup_of(test: TestSerialisation) -> build.TestSetup | None:
    if not setup_name:
        return None
    name = setup_name if ":" in setup_name else f"{test.project_name}:{setup_name}"
    if name not in project.test_setups:
        sys.exit(f"no test setup {name!r}; there are: {', '.join(project.test_setups) or 'none'}")
    return project.test_setups[name]


def describe(test: TestSerialisation) -> dict[str, object]:
    setup = setup_of(test)
    env = os.environ.copy()
    if setup:
        env = setup.env.get_env(env)
    env = test.env.get_env(env)
    if test.extra_paths:
        env["PATH"] = os.pathsep.join(test.extra_paths + [env.get("PATH", "")])

    command = list(test.fname)
    foreign = test.cmd_is_exe and test.is_cross_built and test.needs_exe_wrapper
    wrapper = test.exe_wrapper.get_command() if foreign and test.exe_wrapper else None
    if command[0].endswith(".jar"):
        command = ["java", "-jar"] + command
    elif wrapper:
        command = wrapper + command
        if test.extra_paths and any(os.path.basename(w).startswith("wine") for w in wrapper):
            folders = ["Z:" + path for path in test.extra_paths]
            env["WINEPATH"] = ";".join(folders + [env.get("WINEPATH", "")])
    if setup and setup.exe_wrapper:
        command = setup.exe_wrapper + command

    return {
        "name": test.name,
        "suites": test.suite,
        "excluded_suites": setup.exclude_suites if setup else [],
        "command": command + test.cmd_args,
        "built": test.fname[:1] if test.cmd_is_built else [],
        "runs_here": bool(wrapper) or not foreign,
        "env": {name: value for name, value in env.items() if os.environ.get(name) != value},
        "env_unset": [name for name in os.environ if name not in env],
        "workdir": test.workdir,
        "timeout": max(test.timeout or 0, 0) * (setup.timeout_multiplier if setup else 1),
        "parallel": test.is_parallel,
        "priority": test.priority,
        "protocol": str(test.protocol),
        # Later versions of Meson renamed the first and added the second.
        "should_fail": test.should_fail if hasattr(test, "should_fail") else test.expected_fail,
        "expected_status": getattr(test, "expected_exitcode", None) or 0,
    }


with open(os.path.join(folder, "meson-private", "meson_test_setup.dat"), "rb") as listing:
    json.dump([describe(test) for test in pickle.load(listing)], sys.stdout)
