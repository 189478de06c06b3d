"""The test that pytest is running, if any."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Test:
    folder: Path
    # Whether each comparison passed, and its report as JSON.
    found: list[tuple[bool, str]] = field(default_factory=list)


test: Test | None = None
