#!/usr/bin/env python3
"""Shows how time and memory grow with ten times the frames, cases, tensors and rules.

    benches/scaling.py target/release/ulpgate

The times are CPU times, with those of all children. Needs Linux.
"""

import argparse
import json
import os
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

from compare import measure


def frames(folder: Path, count: int) -> list[str]:
    for name in ("ref.yuv", "dis.yuv"):
        with open(folder / name, "wb") as clip:
            for _ in range(count):
                clip.write(os.urandom(576 * 324 * 3 // 2))
    clips = "--ref ref.yuv --dist dis.yuv --width 576 --height 324 --no-cache"
    return f"diff {clips} --backends scalar,cpu --features psnr motion adm".split()


def cases(folder: Path, count: int) -> list[str]:
    (folder / "in.json").write_text('{"frames": [{"frameNum": 0, "metrics": {"score": 1}}]}')
    backend = 'command = ["cp", "{input}", "{output}"]\noutput = "json"\n'
    entries = (f'[[case]]\nname = "case-{n}"\ninput = "in.json"\n' for n in range(count))
    manifest = f"version = 1\n[backend.a]\n{backend}[backend.b]\n{backend}{''.join(entries)}"
    (folder / "ulpgate.toml").write_text(manifest)
    return ["run"]


def tensors(folder: Path, count: int) -> list[str]:
    """With a rule of each kind for every hundred."""
    for side, stem in enumerate(("blk", "layers")):
        header = {
            f"{stem}.{n // 100}.part{n % 100}.weight": {
                "dtype": "F32",
                "shape": [4],
                "data_offsets": [16 * n, 16 * n + 16],
            }
            for n in range(count)
        }
        text = json.dumps(header).encode()
        values = struct.pack("<4f", 1, 2, 3, 4 + side / 1024) * count
        (folder / f"{stem}.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + values)
    rules = (
        f'[[override]]\nmetric = "blk.{n}.*.weight"\nabs = 0.01\n'
        f"[[pair]]\nname = 'layers\\.{n}\\.(.*)'\nrename = 'blk.{n}.${{1}}'\n"
        for n in range(count // 100)
    )
    (folder / "rules.toml").write_text(f"version = 1\n{''.join(rules)}")
    return "compare blk.safetensors layers.safetensors --tolerances rules.toml".split()


WORK: dict[str, tuple[Callable[[Path, int], list[str]], int]] = {
    "frames": (frames, 50),
    "cases": (cases, 2000),
    "tensors": (tensors, 10_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ulpgate", type=os.path.abspath)
    parser.add_argument("only", nargs="*", default=list(WORK))
    args = parser.parse_args()
    print("| Work | CPU s | Peak MiB | Ten times: CPU s | Peak MiB | Ratio of times |")
    print("|---" * 6 + "|")
    for name in args.only:
        write, usual = WORK[name]
        results = []
        for count in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure([args.ulpgate, *write(Path(folder), count)], folder))
        cells = "".join(f" {cpu:.2f} | {peak:.0f} |" for cpu, _, peak in results)
        print(f"| {usual:,} {name} |{cells} {results[1][0] / results[0][0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
