"""Writes the tensors beside this file, and what NumPy, SciPy and PyTorch measure of them."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.special import rel_entr, softmax

HERE = Path(__file__).parent
ATOL, RTOL = 0.1, 0.02

torch.manual_seed(1)
values = 3 * torch.randn(2, 6, 40, dtype=torch.float64)
noisy = values + 0.4 * torch.randn_like(values) * torch.rand(2, 6, 1)
hidden = torch.ones(6, 40, dtype=torch.bool).triu(30)
sides, expected = ({}, {}), {}
for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
    masks = {"plain": None, "least": torch.finfo(dtype).min, "infinite": -torch.inf}
    for kind, mask in masks.items():
        name = f"{kind}.{str(dtype).removeprefix('torch.')}"
        shown = ~(hidden & (mask is not None)).expand(2, 6, 40)
        for side, tensor in zip(sides, (values, noisy), strict=True):
            side[name] = tensor.to(dtype).masked_fill(~shown, mask or 0)
        a, b = (side[name].double() for side in sides)
        p, q = (softmax(side.numpy(), axis=-1) for side in (a, b))
        tops = [side.topk(3).indices.sort().values for side in (a, b)]
        a, b = (side.masked_fill(~shown, 0) for side in (a, b))
        row_rms = (a.square().sum(-1) / shown.sum(-1)).sqrt()
        close = np.isclose(b[shown].numpy(), a[shown].numpy(), rtol=RTOL, atol=ATOL)
        expected[name] = {
            "kl": rel_entr(p, q).sum(-1).max(),
            "top_k_agreement": (tops[0] == tops[1]).all(-1).double().mean().item(),
            "cosine": torch.nn.functional.cosine_similarity(a, b, dim=-1).min().item(),
            "rms": ((b - a).abs().amax(-1) / row_rms).max().item(),
            "nmse": ((b - a).square().sum() / a.square().sum()).item(),
            "rel_l1": ((b - a).abs().sum() / a.abs().sum()).item(),
            "outliers": 1 - close.mean(),
        }

for side, name in zip(sides, ("a", "b"), strict=True):
    save_file(side, HERE / f"{name}.safetensors")
(HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
