import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def logits():
    rng = np.random.default_rng(1)
    reference = (3 * rng.standard_normal((49, 2000))).astype(np.float32)
    return reference, reference + (0.3 * rng.standard_normal(reference.shape)).astype(np.float32)
