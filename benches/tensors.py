#!/usr/bin/env python3
"""Times `compare` on each float type beside f32, and `calibrate` on a small and a large dump.

    python benches/tensors.py target/release/ulpgate

Each figure is the least CPU time of three runs. Needs a Unix, NumPy and 2 GiB of temporary files.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from compare import measure

BYTES = 256 << 20
MANIFEST = """version = 1
backend.a = { command = ["cp", "a.safetensors", "{output}"], output = "safetensors" }
backend.b = { command = ["cp", "b.safetensors", "{output}"], output = "safetensors" }
case = [{ name = "dump" }]
"""


def save(path: Path, dtype: str, tensors: dict[str, np.ndarray]) -> None:
    header, end = {}, 0
    for name, values in tensors.items():
        start, end = end, end + values.nbytes
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as out:
        out.write(len(text).to_bytes(8, "little") + text)
        out.writelines(values.data for values in tensors.values())


def least_seconds(command: list[str], folder: Path) -> float:
    return min(measure(command, str(folder))[0] for _ in range(3))


def types(ulpgate: str, folder: Path) -> None:
    """Every value is 1 to 3 ULP off."""
    rng, seconds = np.random.default_rng(1), {}
    (folder / "limits.toml").write_text("version = 1\n[default]\nulp = 4\nallow_nan = true\n")
    for label, size in {"F32": 4, "F16": 2, "BF16": 2, "F64": 8, "F32 with 1% NaN": 4}.items():
        values = rng.standard_normal((BYTES // size // 4096, 4096), dtype=np.float32)
        if "NaN" in label:
            values[rng.random(values.shape) < 0.01] = np.nan
        if label == "BF16":
            bits = (values.view("u4") >> 16).astype("u2")
        else:
            bits = values.astype(f"f{size}").view(f"u{size}")
        steps = rng.integers(1, 4, bits.shape, dtype="u1")
        for name, side in (("a", bits), ("b", bits + steps)):
            save(folder / f"{name}.safetensors", label.split()[0], {"x": side})
        compare = [ulpgate, "compare", "a.safetensors", "b.safetensors", "--tolerances=limits.toml"]
        seconds[label] = least_seconds(compare, folder)
        print(f"compare {label:16} {seconds[label] / seconds['F32']:.2f} of f32's time a byte")


def calibration(ulpgate: str, folder: Path) -> None:
    """All tensors but the first differ."""
    rng, seconds = np.random.default_rng(1), []
    (folder / "ulpgate.toml").write_text(MANIFEST)
    for count in (1000, 10_000):
        a = rng.standard_normal((count, 4, 16), dtype=np.float32)
        b = a + 1e-3 * rng.standard_normal(a.shape, dtype=np.float32)
        b[0] = a[0]
        for name, side in (("a", a), ("b", b)):
            save(folder / f"{name}.safetensors", "F32", {f"t{n}": t for n, t in enumerate(side)})
        seconds.append(least_seconds([ulpgate, "calibrate"], folder))
    print(f"calibrate ten times the tensors: {seconds[1] / seconds[0]:.1f} times the time", seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (types, calibration):
            benchmark(os.path.abspath(sys.argv[1]), Path(scratch))
