#!/usr/bin/env python3
"""Times the gate on a llama.cpp's devices, against its two aims.

    benches/llama_cpp.py target/release/ulpgate LLAMA_CPP_BUILD

One is a model of Llama-3-8B's shapes in Q4_K, in all the default ways. The other is the models of
test-llama-archs in two ways each, beside that program itself. Needs NumPy and 6 GB of disk.
"""

import argparse
import json
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

LARGE_SECONDS = 60
TIMES_UPSTREAM = 3
TWO_WAYS = ["logits", "logits=single=1:flash=on"]
LAYERS, WIDTH, HIDDEN, KEYS, VOCABULARY = 32, 4096, 14336, 1024, 128256
F32, Q4_K = 0, 12


def text(words: str) -> bytes:
    return struct.pack("<Q", len(words)) + words.encode()


def values(shape: list[int], random: np.random.Generator) -> bytes:
    """A norm's ones, or seeded codes whose scales leave a vector as large as it was."""
    if len(shape) == 1:
        return np.ones(shape, np.float32).tobytes()
    count = shape[0] * shape[1] // 256
    blocks = random.integers(0, 1 << 63, (count, 18), np.uint64).view(np.uint8)
    step = 1 / (4.6 * 32 * shape[0] ** 0.5)
    blocks[:, :4] = np.array([step, 7.5 * step], np.float16).view(np.uint8)
    # Every group has the scale 32 and the offset 32, so its codes lie evenly around zero.
    blocks[:, 4:12], blocks[:, 12:16] = 0xA0, 0
    return blocks.tobytes()


def write_large(path: Path) -> None:
    shapes = {"token_embd": [WIDTH, VOCABULARY], "output": [WIDTH, VOCABULARY]}
    shapes["output_norm"] = [WIDTH]
    of_layer = {"attn_norm": [WIDTH], "ffn_norm": [WIDTH], "ffn_down": [HIDDEN, WIDTH]}
    heights = {"attn_q": WIDTH, "attn_k": KEYS, "attn_v": KEYS, "attn_output": WIDTH}
    heights |= {"ffn_gate": HIDDEN, "ffn_up": HIDDEN}
    of_layer |= {name: [WIDTH, height] for name, height in heights.items()}
    shapes |= {f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in of_layer.items()}
    counts = {"vocab_size": VOCABULARY, "context_length": 8192, "embedding_length": WIDTH}
    counts |= {"block_count": LAYERS, "feed_forward_length": HIDDEN}
    counts |= {"attention.head_count": 32, "attention.head_count_kv": 8}
    keys = [text(f"llama.{key}") + struct.pack("<II", 4, count) for key, count in counts.items()]
    keys.append(text("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", 6, 1e-5))
    for key, word in [("general.architecture", "llama"), ("tokenizer.ggml.model", "no_vocab")]:
        keys.append(text(key) + struct.pack("<I", 8) + text(word))
    header, offset = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys)) + b"".join(keys), 0
    for name, shape in shapes.items():
        kind = F32 if len(shape) == 1 else Q4_K
        header += text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        offset += 4 * shape[0] if kind == F32 else shape[0] * shape[1] // 256 * 144
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % 32))
        for shape in shapes.values():
            file.write(values(shape, random))


def measure(name: str, command: list[str | Path], folder: Path) -> float:
    """A run that finds a fault has done all its work too, so only its last line is shown."""
    began = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - began
    if ran.returncode not in (0, 1):
        raise SystemExit(f"{name}: exit status {ran.returncode}\n{ran.stderr[-2000:]}")
    print(f"{name:22} {seconds:6.1f} s   {''.join(ran.stdout.splitlines()[-1:])}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["ulpgate", "build"]:
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--keep", type=Path, help="a folder for the models and the reports")
    args = parser.parse_args()
    upstream, engine = args.build / "bin/test-llama-archs", ["--ggml", args.build]
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        (folder / "archs").mkdir(parents=True, exist_ok=True)
        write_large(folder / "large.gguf")
        measure("writing the models", [upstream, "-s", "1", "-o", "archs"], folder)
        case = f"name = 'archs'\ngguf = 'archs/*.gguf'\nfeatures = {json.dumps(TWO_WAYS)}\n"
        backend = f"[backend.CPU]\nggml = {json.dumps(str(args.build))}\n"
        (folder / "ulpgate.toml").write_text(f"version = 1\n{backend}[[case]]\n{case}")
        measure("building the probe", [args.ulpgate, "doctor", *engine], folder)

        gate = [args.ulpgate, "diff", *engine, "--gguf", "large.gguf", "--json-out", "large.json"]
        large = measure("8B, all default ways", gate, folder)
        theirs = measure("test-llama-archs", [upstream, "-s", "1"], folder)
        gate = [args.ulpgate, "run", *engine, "--json-out", "archs.json"]
        ratio = measure("its models, two ways", gate, folder) / theirs
    print(f"{ratio:.1f} times test-llama-archs")
    if large > LARGE_SECONDS or ratio > TIMES_UPSTREAM:
        raise SystemExit(f"the aims are {LARGE_SECONDS} s and {TIMES_UPSTREAM} times")


if __name__ == "__main__":
    main()
