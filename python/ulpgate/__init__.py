"""Judges NumPy arrays and PyTorch tensors as `ulpgate compare` judges files."""

import json
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from . import _native, _running
from ._arrays import views
from ._native import __version__
from ._recording import Recording, paired, record

__all__ = ["Comparison", "Limits", "Recording", "__version__", "assert_agree", "compare", "record"]


class Limits(TypedDict, total=False):
    """The keys of a rule in `tolerances.toml`."""

    abs: float
    rel: float
    ulp: float
    ulp_width: Literal["f16", "bf16", "f32", "f64"]
    atol: float
    rtol: float
    rms: float
    outliers: float
    nmse: float
    rel_l1: float
    kl: float
    top_k: int
    top_k_agreement: float
    top_k_tie: float
    cosine: float
    allow_nan: bool
    allow_constant: bool


@dataclass(frozen=True)
class Comparison:
    """The verdict. It is true if the sides agree, and prints as the command's table."""

    passed: bool
    explanation: str
    """What the command says of each failure; empty if there is none."""
    text: str = field(repr=False)
    """All that the command prints."""
    report: dict[str, Any] = field(repr=False)
    """What `--json-out` writes."""
    unpaired: tuple[str, ...] = field(default=(), repr=False)
    """The recorded layers that were left out, since the other runtime has none of that name."""

    @property
    def tensors(self) -> dict[str, dict[str, Any]]:
        """The measures of each tensor that was judged, by its name."""
        return {one["name"]: one for cell in self.report["cells"] for one in cell["metrics"]}

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def compare(
    reference: object,
    candidate: object,
    *,
    tolerances: str | PathLike[str] | None = None,
    case: str = "tensors",
    backends: tuple[str, str] = ("reference", "candidate"),
    **limits: Unpack[Limits],
) -> Comparison:
    """Judges two arrays, tensors, or dicts of them.

    Any `limits` replace every rule. Otherwise the rules are those of `tolerances`, or of the
    project: that of the running test's file, or else of the current folder. They select by `case`
    and `backends`. With none, the bits must be equal.
    """
    if unknown := sorted(limits.keys() - Limits.__annotations__.keys()):
        known = ", ".join(Limits.__annotations__)
        raise TypeError(f"there is no limit {unknown[0]}, only {known}")
    limit = json.dumps(limits, allow_nan=False, default=lambda number: np.asarray(number).item())
    if tolerances is None and _running.test is not None:
        tolerances = _native.project_tolerances(_running.test.folder)
    reference, candidate, unpaired = paired(reference, candidate)
    sides = [(backends[0], views(reference)), (backends[1], views(candidate))]
    passed, explanation, text, report = _native.judge(case, sides, tolerances, limit)
    if unpaired:
        text = f"Layers with no counterpart are left out: {len(unpaired)}.\n{text}"
    return Comparison(passed, "\n".join(explanation), text, json.loads(report), unpaired)


def assert_agree(
    reference: object,
    candidate: object,
    *,
    tolerances: str | PathLike[str] | None = None,
    case: str = "tensors",
    backends: tuple[str, str] = ("reference", "candidate"),
    **limits: Unpack[Limits],
) -> Comparison:
    """As `compare`, but raises AssertionError with the explanation unless they agree."""
    __tracebackhide__ = True
    result = compare(
        reference, candidate, tolerances=tolerances, case=case, backends=backends, **limits
    )
    if _running.test is not None:
        _running.test.found.append((result.passed, json.dumps(result.report)))
    if not result:
        raise AssertionError(result.explanation or result.text)
    return result
