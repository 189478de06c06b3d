#!/usr/bin/env python3
"""Times the gate on a model's nodes, beside llama.cpp alone on the same number of tokens.

    benches/llama_cpp.py target/release/ulpgate LLAMA_CPP_PREFIX MODEL.gguf

Memory is the peak sum of the proportional set sizes of all the command's processes, so a model
that two of them map counts once. Needs Linux.
"""

import argparse
import contextlib
import subprocess
import time
from pathlib import Path

TOKENS = "16"
LIMIT_SECONDS = 60


def kibibytes(process: str) -> int:
    """Of a process and all below it. One that has just ended counts as nothing."""
    total = 0
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(kibibytes, children.read_text().split()))
    return total


def measure(name: str, command: list[str]) -> float:
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, kibibytes(str(child.pid)))
            time.sleep(0.05)
    if child.returncode != 0:
        raise SystemExit(f"{' '.join(command)} exited with {child.returncode}")
    seconds = time.perf_counter() - began
    print(f"{name:28} {seconds:6.1f} s {peak / 1024:6.0f} MiB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["ulpgate", "prefix", "model"]:
        parser.add_argument(name)
    args = parser.parse_args()
    gate = [args.ulpgate, "diff", "--gguf", args.model, "--ggml", args.prefix, "--tokens", TOKENS]
    gate += ["--backends", "CPU"]
    plain = [f"{args.prefix}/bin/llama-bench", "-m", args.model, "-p", TOKENS, "-n", "0", "-r", "1"]
    measure("building, and one way to run", [*gate, "--features", "logits"])
    measure("llama.cpp alone", [*plain, "-ngl", "0"])
    measure("one way to run", [*gate, "--features", "logits"])
    if measure("all six ways", gate) > LIMIT_SECONDS:
        raise SystemExit(f"it took over {LIMIT_SECONDS} s")


if __name__ == "__main__":
    main()
