"""Writes the PyTorch files beside this script, and what NumPy makes of their tensors."""

from pathlib import Path

import numpy
import torch

here = Path(__file__).parent
grid = torch.arange(24, dtype=torch.float32).reshape(2, 3, 4) / 4 - 2
layers = {
    "turned": grid.permute(2, 0, 1),
    "cut": grid[1, ::2, 1:],
    "bf16": grid.to(torch.bfloat16)[0].T,
    "ids": torch.tensor([3575, -1]),
}
wave = torch.complex(grid[0], grid[1]).T
state = {"layers": layers, "states": [torch.nn.Parameter(grid[0, 0]), (wave,)], "step": 7}
torch.save(state, here / "old.bin", _use_new_zipfile_serialization=False)
fp8 = {"e4m3": grid.to(torch.float8_e4m3fn), "e5m2": grid.to(torch.float8_e5m2)}
torch.save(state | fp8, here / "new.pt")

plain = {f"layers.{name}": tensor for name, tensor in layers.items()} | {"states.0": grid[0, 0]}
arrays = {name: tensor.double().numpy() for name, tensor in (plain | fp8).items()}
arrays["states.1.0"] = wave.numpy()
arrays["step"] = numpy.int64(state["step"])
numpy.savez_compressed(here / "expected.npz", allow_pickle=False, **arrays)
