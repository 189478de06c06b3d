from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ._arrays import View

__version__: str

def judge(
    case: str,
    sides: Sequence[tuple[str, list[View]]],
    tolerances: str | PathLike[str] | None,
    limit: str,
) -> tuple[bool, list[str], str, str]: ...
def report(
    comparisons: Sequence[tuple[str, str]], failure: str | None, files: Sequence[Path]
) -> str: ...
def project_tolerances(folder: Path) -> Path | None: ...
