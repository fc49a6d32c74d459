"""One image of `qtexture segment`: its description, and the result that is reported for it."""

import argparse
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._core.legend import Legend
from ..model import Model
from .inputs import Input
from .outputs import OutputPaths


class Job(NamedTuple):
    """One image or stack, with what is required to label it and write its results."""

    input: Input
    outputs: OutputPaths
    args: argparse.Namespace
    classes: list[int]  # which have a table row even if they are absent; all jobs share them
    legend: Legend
    model: Model | None
    is_in_report: bool


@dataclass
class JobResult:
    """What the main process reports about a job."""

    table: list[Any] = field(default_factory=list)  # a DataFrame for each page
    objects: list[Any] = field(default_factory=list)  # likewise
    thumbnail: bytes | None = None
    notes: list[str] = field(default_factory=list)
    error: str | None = None
