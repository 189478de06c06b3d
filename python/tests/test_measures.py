"""Each measure beside NumPy's, SciPy's or PyTorch's."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy
import torch
import ulpgate


def test_kl_cosine_and_the_norms_are_those_of_the_peers(logits):
    a, b = (side.astype(np.float64) for side in logits)
    found = ulpgate.compare(*logits, kl=9, cosine=0.1, nmse=9, rel_l1=9, rms=9).tensors["value"]
    p, q = (scipy.special.softmax(side, axis=-1) for side in (a, b))
    expected = {
        "kl": scipy.stats.entropy(p, q, axis=-1).max(),
        "cosine": torch.cosine_similarity(torch.tensor(a), torch.tensor(b), dim=-1).min().item(),
        "nmse": ((b - a) ** 2).sum() / (a**2).sum(),
        "rel_l1": np.abs(b - a).sum() / np.abs(a).sum(),
        "rms": (np.abs(b - a).max(-1) / np.sqrt((a**2).mean(-1))).max(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("k", [1, 3])
def test_top_k_is_pytorchs(logits, k):
    a, b = (torch.tensor(side).topk(k).indices.sort().values for side in logits)
    share = (a == b).all(-1).double().mean().item()
    assert 0 < share < 1
    assert ulpgate.compare(*logits, top_k=k, top_k_tie=0, top_k_agreement=share)
    assert not ulpgate.compare(*logits, top_k=k, top_k_tie=0, top_k_agreement=share + 0.01)


@pytest.mark.parametrize(("atol", "rtol"), [(0.5, 0), (0, 0.5), (0.3, 0.1)])
def test_atol_rtol_and_outliers_count_as_isclose_does(logits, atol, rtol):
    a, b = (side.astype(np.float64) for side in logits)
    outside = ~np.isclose(b, a, atol=atol, rtol=rtol)
    found = ulpgate.compare(*logits, atol=atol, rtol=rtol).tensors["value"]
    assert found["failing"] == outside.sum()
    assert ulpgate.compare(*logits, atol=atol, rtol=rtol, outliers=outside.mean())
    assert not ulpgate.compare(*logits, atol=atol, rtol=rtol, outliers=outside.mean() * 0.99)


def test_the_keywords_are_the_limits_of_a_rule():
    schema = json.loads((Path(__file__).parents[2] / "schemas/tolerances.schema.json").read_text())
    keys = schema["definitions"]["Entry"]["properties"].keys()
    of_the_file = {"feature", "metric", "backend", "case", "device", "grows_above_area", "why"}
    # Arrays are no pictures, and bring no exact results.
    assert ulpgate.Limits.__annotations__.keys() == keys - of_the_file - {"psnr", "allow_order"}
