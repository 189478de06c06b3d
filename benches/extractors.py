#!/usr/bin/env python3
"""Times the `cpu` backend beside libvmaf, and on two threads beside one.

    benches/extractors.py --engine target/release/ulpgate-engine --netflix VMAF --fork VMAF \\
        --ref REF.yuv --dist DIS.yuv --models DIR

The clips are 1920x1080, 8-bit 4:2:0, of 40 frames or more. In each round the sides take turns, and
a frame's time is (t(N) - t(2)) / (N - 2) in wall time, with N chosen for each side so that its run
is short. A ratio is the median of the rounds' ratios, since a shared machine slows both sides of a
round alike.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

EXTRACTORS = (
    "psnr motion motion_v2 vif adm ssim cambi float_psnr float_moment float_motion float_vif "
    "float_adm float_ssim float_ms_ssim psnr_hvs ciede ssimulacra2 speed_chroma speed_temporal"
).split()
ONLY_IN_THE_FORK = {"motion_v2", "ssim", "ssimulacra2"}
MODELS = ["vmaf_v0.6.1", "vmaf_v1.0.16_3d0h"]
FRAME_BYTES = 1920 * 1080 * 3 // 2


def seconds(command: list[str], frames: int) -> float:
    start = time.perf_counter()
    subprocess.run([*command, "--frame_cnt", str(frames)], check=True, capture_output=True)
    return time.perf_counter() - start


def ms_per_frame(commands: list[list[str]], most_frames: int, rounds: int) -> list[list[float]]:
    """Each round's time of each command."""
    starts = [min(seconds(each, 2) for _ in range(3)) for each in commands]
    counts = [min(most_frames, max(6, 2 * int(0.3 / start))) for start in starts]
    sides = list(zip(commands, counts, strict=True))
    return [
        [1e3 * (seconds(each, n) - seconds(each, 2)) / (n - 2) for each, n in sides]
        for _ in range(rounds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ["--engine", "--netflix", "--fork", "--ref", "--dist", "--models"]:
        parser.add_argument(flag, required=True)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cpumask", default="0", help="48 holds both sides to AVX2")
    parser.add_argument("only", nargs="*", default=EXTRACTORS + MODELS)
    args = parser.parse_args()
    frames = Path(args.ref).stat().st_size // FRAME_BYTES

    print("| Feature | libvmaf, ms | ulpgate, ms | Times faster | Two threads against one |")
    print("|---|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            shared = ["-r", args.ref, "-d", args.dist, "-o", f"{scratch}/log.json"]
            shared += "-w 1920 -h 1080 -p 420 -b 8 --json -q --cpumask".split() + [args.cpumask]
            if name in EXTRACTORS:
                shared += ["--no_prediction", "--feature", name]
            else:
                shared += ["--model", f"path={args.models}/{name}.json"]
            peer = [args.fork if name in ONLY_IN_THE_FORK else args.netflix, *shared]
            ours = [[args.engine, "--threads", threads, *shared] for threads in "12"]
            rounds = ms_per_frame([peer, *ours], frames, args.rounds)
            theirs, one, _ = map(statistics.median, zip(*rounds, strict=True))
            ratios.append([statistics.median(r[n] / r[n + 1] for r in rounds) for n in (0, 1)])
            cells = [name, f"{theirs:.3g}", f"{one:.3g}", *(f"{r:.1f}" for r in ratios[-1])]
            print(f"| {' | '.join(cells)} |", flush=True)
    faster, scaling = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"| Geometric mean | | | {faster:.1f} | {scaling:.1f} |")


if __name__ == "__main__":
    main()
