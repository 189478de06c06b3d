#!/usr/bin/env python3
"""Times `ulpgate compare` beside numpy's assert_allclose, and on a short and a long score log.

    python benches/compare.py --ulpgate target/release/ulpgate --numpy-python venv/bin/python

Each figure is the least of several interleaved runs, with the files in the page cache. The peer's
interpreter also writes the tensors. Needs a Unix, 5 GiB of memory and 2 GiB of temporary files.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WRITE_TENSORS = """
import numpy as np
rng = np.random.default_rng(1)
a = rng.standard_normal((8192, 16384), dtype=np.float32)
np.save("a.npy", a)
np.save("equal.npy", a)
steps = rng.choice(np.array([-4, -3, -2, -1, 1, 2, 3, 4], dtype=np.int32), a.shape)
steps[a == 0] = 1
np.save("noisy.npy", (a.view(np.int32) + steps).view(np.float32))
"""
ALLCLOSE = """
import sys, numpy as np
np.testing.assert_allclose(np.load(sys.argv[2]), np.load(sys.argv[1]), rtol=1e-6, atol=1e-9)
"""
READ = """
import sys
buffer = bytearray(1 << 18)
for name in sys.argv[1:]:
    with open(name, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
"""


def write_log(path: Path, frames: int, offset: float) -> None:
    rng = random.Random(1)
    with open(path, "w") as out:
        out.write('{\n  "frames": [')
        for frame in range(frames):
            scores = (f'        "metric_{m}": {rng.random() * 100 + offset:.6f}' for m in range(15))
            out.write(f'{"," if frame else ""}\n    {{\n      "frameNum": {frame},\n')
            out.write('      "metrics": {\n' + ",\n".join(scores) + "\n      }\n    }")
        out.write("\n  ]\n}\n")


def measure(command: list[str], folder: str) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak MiB of a command that must succeed."""
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ulpgate", required=True, type=os.path.abspath)
    parser.add_argument("--numpy-python", required=True, type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    compare, python = [args.ulpgate, "compare"], [args.numpy_python, "-c"]

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*python, WRITE_TENSORS], cwd=folder, check=True)
        commands = {"2 x 512 MiB, only reading": [*python, READ, "a.npy", "equal.npy"]}
        for kind in ("equal", "noisy"):
            pair = ["a.npy", f"{kind}.npy"]
            for limit in ("--atol 1e-9 --rtol 1e-6", "--tolerance-ulp 4"):
                commands[f"2 x 512 MiB, {kind}: {limit}"] = [*compare, *pair, *limit.split()]
            commands[f"2 x 512 MiB, {kind}: numpy"] = [*python, ALLCLOSE, *pair]
        for frames in (20_000, 200_000):
            pair = [f"a{frames}.json", f"b{frames}.json"]
            for name, offset in zip(pair, (0, 1e-5), strict=True):
                write_log(Path(folder, name), frames, offset)
            commands[f"2 x {frames:,} frames: ulpgate"] = [*compare, *pair, "--tolerance-abs=5e-5"]
        runs = [[measure(c, folder) for c in commands.values()] for _ in range(args.runs)]

    print("| Work | CPU s | Wall s | Peak MiB |\n|---|---|---|---|")
    for name, results in zip(commands, zip(*runs, strict=True), strict=True):
        cpu, wall, peak = map(min, zip(*results, strict=True))
        print(f"| {name} | {cpu:.3f} | {wall:.3f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
