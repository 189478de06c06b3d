#!/usr/bin/env python3
"""Times the `cpu` backend's matvec beside ggml's, on one thread and the same 4096 x 4096 weights.

    benches/matvec.py target/release/ulpgate-engine GGML_BUILD/bin/libggml-cpu.so

ggml makes the weights and the GGUF file. Both sides quantise the activations in each product.
The sides take turns. In a round each gives its fastest product, and the ratio is the median of the
rounds' ratios, since a shared machine slows both sides of a round alike. Needs Linux.
"""

import argparse
import ctypes as c
import os
import random
import statistics
import subprocess
import tempfile
import time
from array import array

SIZE = 4096
# Every type that ggml multiplies by, with its number there.
TYPES = {"F32": 0, "F16": 1, "BF16": 30, "Q1_0": 41, "Q2_0": 42, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6}
TYPES |= {"Q5_1": 7, "Q8_0": 8, "Q2_K": 10, "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14}
TYPES |= {"IQ1_S": 19, "IQ1_M": 29, "IQ2_XXS": 16, "IQ2_XS": 17, "IQ2_S": 22, "IQ3_XXS": 18}
TYPES |= {"IQ3_S": 21, "IQ4_NL": 20, "IQ4_XS": 23, "TQ1_0": 34, "TQ2_0": 35, "MXFP4": 39}
TYPES |= {"NVFP4": 40}
LIMIT = 1.2


class InitParams(c.Structure):
    _fields_ = [("size", c.c_size_t), ("buffer", c.c_void_p), ("no_alloc", c.c_bool)]


class Ggml:
    """One matrix times one column, as a graph of ggml's CPU backend."""

    def __init__(self, library: str, type_id: int, path: str) -> None:
        self.library = c.CDLL(library)
        self.call("ggml_cpu_init")
        self.context = self.call("ggml_init", InitParams(512 << 20, None, False))
        weights = self.call("ggml_new_tensor_2d", self.context, type_id, SIZE, SIZE)
        column = self.call("ggml_new_tensor_2d", self.context, 0, SIZE, 1)
        # Quantising to an IQ type is slow, so a few rows repeat.
        rows, seeded = 32, random.Random(1)
        floats = array("f", (seeded.gauss(0, 1) for _ in range(rows * SIZE))).tobytes()
        data = self.call("ggml_get_data", weights)
        importance = array("f", [1] * SIZE).tobytes()
        quantised = (type_id, floats, data, 0, rows, SIZE, importance)
        size = self.call("ggml_quantize_chunk", *quantised).value
        c.memmove(data, c.string_at(data, size) * (SIZE // rows), size * (SIZE // rows))
        c.memmove(self.call("ggml_get_data", column), floats, 4 * SIZE)

        self.call("ggml_set_name", weights, b"w")
        file = self.call("gguf_init_empty")
        self.call("gguf_add_tensor", file, weights)
        self.call("gguf_write_to_file", file, os.fsencode(path), 0)
        self.graph = self.call("ggml_new_graph", self.context)
        product = self.call("ggml_mul_mat", self.context, weights, column)
        self.call("ggml_build_forward_expand", self.graph, product)

    def call(self, name: str, *args: object) -> c.c_void_p:
        function = getattr(self.library, name)
        function.restype = c.c_void_p
        return c.c_void_p(function(*(c.c_int64(a) if isinstance(a, int) else a for a in args)))

    def fastest(self, repeat: int) -> float:
        fastest = float("inf")
        for _ in range(repeat):
            start = time.perf_counter()
            self.call("ggml_graph_compute_with_ctx", self.context, self.graph, 1)
            fastest = min(fastest, time.perf_counter() - start)
        return fastest


def fastest_of_engine(engine: str, path: str, repeat: int) -> float:
    # The mask leaves AVX-512 unused, as ggml's build does.
    flags = f"--tensor w --backend cpu --threads 1 --cpumask 16 --repeat {repeat}".split()
    return float(subprocess.check_output([engine, "gguf", "time", "--file", path, *flags]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine")
    parser.add_argument("ggml_cpu_library")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--repeat", type=int, default=10)
    args = parser.parse_args()

    # Both sides then meet the same neighbours.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    print("| Type | ulpgate, ms | ggml, ms | Ratio |\n|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "weights.gguf")
        for name in args.types:
            ggml = Ggml(os.path.abspath(args.ggml_cpu_library), TYPES[name], path)
            rounds = [
                (fastest_of_engine(args.engine, path, args.repeat), ggml.fastest(args.repeat))
                for _ in range(args.rounds)
            ]
            ours, theirs = (1e3 * statistics.median(side) for side in zip(*rounds, strict=True))
            ratios.append(statistics.median(a / b for a, b in rounds))
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")
    if max(ratios) > LIMIT:
        raise SystemExit(f"a type takes more than {LIMIT} times ggml's time")


if __name__ == "__main__":
    main()
