"""The module and the command that the wheel installs say the same."""

import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import ulpgate

COMMAND = Path(sysconfig.get_path("scripts"), "ulpgate")


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)


def test_a_failure_has_the_commands_explanation(logits):
    sides = [{"blk.2": logits[0], "blk.10": side} for side in logits]
    np.savez("a.npz", **sides[0])
    np.savez("b.npz", **sides[1])
    Path("limits.toml").write_text("version = 1\n[default]\nkl = 0.001\n")
    ran = run("compare", "a.npz", "b.npz", "--tolerances", "limits.toml")
    with pytest.raises(AssertionError, match="first divergence: blk.10") as failure:
        ulpgate.assert_agree(*sides, tolerances=Path("limits.toml"), backends=("a.npz", "b.npz"))
    assert ran.returncode == 1
    *explanation, command = re.findall("^  > (.*)", ran.stdout, re.MULTILINE)
    assert str(failure.value).splitlines() == explanation
    assert command.startswith("reproduce: ") and command.endswith("--features blk.10")


def test_the_nearest_manifests_tolerances_apply_unless_limits_are_given(logits):
    assert not ulpgate.compare(*logits, case="decode")
    Path("ulpgate.toml").write_text("version = 1\n")
    Path("tolerances.toml").write_text("version = 1\n[[override]]\ncase = 'decode'\nkl = 1\n")
    assert ulpgate.compare(*logits, case="decode")
    assert not ulpgate.compare(*logits, case="prefill")
    assert not ulpgate.compare(*logits, case="decode", kl=np.float32(1e-6))


def test_ids_are_exact_under_a_limit_for_floats():
    with pytest.raises(AssertionError, match="integers and booleans are exact"):
        sides = [{"ids": np.array([id]), "loss": np.array([0.5, 2.0])} for id in (3575, 3576)]
        ulpgate.assert_agree(*sides, rtol=1e-2)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="no limit cosin,"):
        ulpgate.compare(1, 1, cosin=0.9)
    with pytest.raises(ValueError, match="`kl` must be"):
        ulpgate.compare(1, 1, kl=-1)
    with pytest.raises(ValueError, match="absent.toml"):
        ulpgate.compare(1, 1, tolerances="absent.toml")


def test_the_command_has_its_engine_and_the_modules_version():
    assert run("--version").stdout.split()[1] == ulpgate.__version__
    ran = run("run", "--backends", "scalar,cpu", "--case", "odd-420", "--features", "psnr")
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<u4", ">u4"])
def test_the_command_reads_numpys_layouts(dtype, order):
    array = np.arange(120).reshape(4, 5, 6)
    np.save("plain.npy", array)
    np.save("laid-out.npy", array.astype(dtype, order=order))
    np.save("reversed.npy", array[::-1].astype(dtype, order=order))
    assert run("compare", "plain.npy", "laid-out.npy").returncode == 0
    assert run("compare", "plain.npy", "reversed.npy").returncode == 1


def test_numpy_reads_the_arrays_that_the_engine_writes():
    cells = ["--backends", "scalar,cpu", "--case", "gguf-ragged", "--features", "softmax"]
    assert run("run", *cells, "--workdir", "kept").returncode == 0
    arrays = [np.load(path) for path in Path("kept").rglob("*.npy")]
    assert (7, 4102) in [array.shape for array in arrays]
    assert all(np.allclose(array.sum(axis=-1), 1) for array in arrays)
