#!/usr/bin/env python3
"""Times the `cpu` backend's matvec beside ggml's, on one thread and the same 4096 x 4096 weights.

    benches/matvec.py target/release/ulpgate-engine GGML_BUILD/bin/libggml-cpu.so

ggml makes the weights and the GGUF file. Both sides quantise the activations in each product.
The sides take turns; each figure is the least of the rounds. Needs a Unix, for the CPU times.
"""

import argparse
import ctypes as c
import os
import random
import resource
import subprocess
import tempfile
import time
from array import array

SIZE = 4096
TYPES = {"Q4_K": 12, "Q8_0": 8, "IQ3_XXS": 18, "Q4_0": 2, "Q5_0": 6, "Q5_K": 13, "Q6_K": 14}
TYPES |= {"Q3_K": 11, "IQ4_XS": 23, "F16": 1}
LIMIT = 1.5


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
        size = self.call("ggml_quantize_chunk", type_id, floats, data, 0, rows, SIZE, None).value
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

    def time(self, repeat: int) -> tuple[float, float]:
        """The fastest product, and the mean CPU time of one."""
        fastest, cpu = float("inf"), time.process_time()
        for _ in range(repeat):
            start = time.perf_counter()
            self.call("ggml_graph_compute_with_ctx", self.context, self.graph, 1)
            fastest = min(fastest, time.perf_counter() - start)
        return fastest, (time.process_time() - cpu) / repeat


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_engine(engine: str, path: str, repeat: int) -> tuple[float, float]:
    """The fastest product, and the CPU time of the whole process."""
    # The mask leaves AVX-512 unused, as ggml's build does.
    flags = f"--tensor w --backend cpu --threads 1 --cpumask 16 --repeat {repeat}".split()
    before = children_time()
    fastest = float(subprocess.check_output([engine, "gguf", "time", "--file", path, *flags]))
    return fastest, children_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine")
    parser.add_argument("ggml_cpu_library")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES)[:3])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repeat", type=int, default=200)
    args = parser.parse_args()

    print("| Type | Fastest, ms | ggml's | Ratio | CPU time, ms | ggml's | Ratio |")
    print("|---" * 7 + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "weights.gguf")
        for name in args.types:
            ggml = Ggml(os.path.abspath(args.ggml_cpu_library), TYPES[name], path)
            rounds = [
                time_engine(args.engine, path, 2)
                + time_engine(args.engine, path, args.repeat + 2)
                + ggml.time(args.repeat)
                for _ in range(args.rounds)
            ]
            least = (1e3 * min(times) for times in zip(*rounds, strict=True))
            _, short, fastest, long, peer_fastest, peer_cpu = least
            # Taking off a short run leaves out reading the file.
            cpu = (long - short) / args.repeat
            pairs = [(fastest, peer_fastest), (cpu, peer_cpu)]
            print(f"| {name} |", *(f"{a:.2f} | {b:.2f} | {a / b:.2f} |" for a, b in pairs))
            worst = max(worst, cpu / peer_cpu)
    if worst > LIMIT:
        raise SystemExit(f"a type takes more than {LIMIT} times ggml's time")


if __name__ == "__main__":
    main()
