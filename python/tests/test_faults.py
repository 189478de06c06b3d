"""The column of `tests/faults.toml` for this module."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import ulpgate

FAULTS = tomllib.loads(Path(__file__).parents[2].joinpath("tests", "faults.toml").read_text())
APPLYING = [
    name
    for name, fault in FAULTS.items()
    if not any("python" in doors.split() for doors in fault.get("spared", {}))
]


def outputs(fault):
    sharp, bright = np.arange(1.0, 7.0), np.arange(9.0, 3.0, -1)
    return {
        None: {"sharp": sharp, "bright": bright},
        "silent": {},
        "short": {"sharp": sharp[:-1], "bright": bright[:-1]},
        "negated": {"sharp": -sharp, "bright": -bright},
        "nan": {"sharp": np.where(sharp == 1, np.nan, sharp), "bright": bright},
        "lost": {"sharp": sharp},
        "extra": {"sharp": sharp, "bright": bright, "grain": sharp + 1},
        "zeros": {"sharp": 0 * sharp, "bright": 0 * bright},
    }[fault]


def judge(fault):
    Path("limits.toml").write_text(f"version = 1\n{fault.get('tolerances', '')}\n")
    sides = [outputs(fault.get(side)) for side in ("reference", "candidate")]
    if fault.get("is_one_side"):
        sides[1] = sides[0]
    if fault.get("selects_nothing"):
        sides = [{}, {}]
    ulpgate.assert_agree(*sides, tolerances="limits.toml")


def test_sound_sides_pass():
    judge({})


@pytest.mark.parametrize("name", APPLYING)
def test_no_fault_gets_through(name):
    with pytest.raises((AssertionError, ValueError)):
        judge(FAULTS[name])
