"""One image of `qtexture segment`: its description, and the result that is reported for it."""

import argparse
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._core.legend import Legend
from .classes import PageMarkers
from .inputs import Input
from .outputs import OutputPaths

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..model import Model


@dataclass(frozen=True)
class Job:
    """One image or stack, with what is required to label it and write its results."""

    input: Input
    outputs: OutputPaths
    args: argparse.Namespace
    classes: list[int]  # which have a table row even if they are absent; all jobs share them
    legend: Legend
    markers: PageMarkers
    model: Model | None
    is_in_report: bool


@dataclass
class JobResult:
    """What the main process reports about a job. A table has a part for each page."""

    table: list[DataFrame] = field(default_factory=list)
    objects: list[DataFrame] = field(default_factory=list)
    thumbnail: bytes | None = None
    notes: list[str] = field(default_factory=list)
    conversions: list[str] = field(default_factory=list)  # which the predictor has also logged
    error: str | None = None
    is_deferred: bool = False  # the image is too large for one worker, so the main process runs it
