"""Cutting the text of a log into jobs, each with its steps, its start and its saves."""

import ast
import math
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import ints
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.printed_numbers import measure
from batchlens.sources.logs.setup import time_in

_COLUMNS = {
    b"train/CrossEntropyLoss": 0,
    b"train/CE loss": 0,
    b"optim/total_grad_norm": 1,
    b"optim/total grad norm": 1,
    b"optim/learning_rate_group0": 2,
    b"optim/LR (group 0)": 2,
    b"throughput/device/batches_per_second": 3,
    b"throughput/device/BPS": 3,
}
_N = rb"[\d,]{1,19}"
_TELLING = re.compile(
    rb"\[step=(?P<step>\d{1,15})/(?P<total>\d{1,15}|\?+)(?:,epoch=(?P<epoch>\d{1,9}))?[,\]]"
    rb"|  (?P<name>" + b"|".join(map(re.escape, _COLUMNS)) + rb")=(?P<value>\S{1,24}) *\n"
    rb"|TrainConfig(?P<printed>\(run_name=.*)"
    rb"|Building (?P<building>transformer with|model\.\.\.)"
    rb"|Loading checkpoint from '?(?P<loading>.{1,4096}?)'?\.\.\."
    rb"|Will resume training from step (?P<resumed>" + _N + rb"), epoch"
    rb"|Fast-forwarding data loader by (?P<forward>" + _N + rb") steps"
    rb"|Data loader will start at instance index (?P<entry>" + _N + rb") *\n"
    rb"|Data loader will resume from .{1,80} batch size of (?P<batch>" + _N + rb") tokens"
    rb"|Data parallel world size = (?P<ranks>" + _N + rb") *\n"
    rb"|Saving checkpoint for step " + _N + rb" to '(?P<saving>.{1,4096})'"
    rb"|[Cc]heckpoint saved(?: to (?P<saved>.{1,4096}?)| *) *\n"
)
_COUNTS = {"resumed", "forward", "entry", "batch", "ranks"}
_STEP_IN_PATH = re.compile(r"(?:^|/)step(\d{1,15})(?:-unsharded)?(?:/model_and_optim)?/*$")
_REPR_OF_AN_OBJECT = re.compile(r"(?<=[=\[ ])<[\w.]+[: ][^<>]*>")


def step_in(path: str | None) -> int | None:
    """Return the iteration in the path of a checkpoint."""
    match = _STEP_IN_PATH.search(path or "")
    return int(match[1]) if match else None


@dataclass(eq=False)
class LoggedPart:
    """What one file holds of one job."""

    path: Path
    is_core: bool = False
    shows_start: bool = False
    started: str = ""
    last_line_at: str = ""
    printed: str = ""
    """The `repr` of OLMo's config."""
    loaded: str | None = None
    resumed_after: int | None = None
    fast_forward: int = 0
    entry: int | None = None
    batch_tokens: int | None = None
    ranks: int | None = None
    length: int | None = None
    figures: dict[int, list[float]] = field(default_factory=dict)
    """By iteration, the columns of `_COLUMNS`."""
    epochs: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The first and the last iteration that is logged of each."""
    saves: dict[int, str] = field(default_factory=dict)

    def lines(self) -> Lines:
        iterations = sorted(self.figures)
        rows = np.array([self.figures[iteration] for iteration in iterations], np.float32)
        loss, gradient, rate, speed = rows.reshape(-1, 4).T.copy()
        with np.errstate(divide="ignore"):
            step_time = np.where(speed > 0, 1 / speed, np.nan).astype(np.float32)
        return Lines(
            ints(iterations), np.full(len(iterations), -1), loss, gradient, rate, step_time
        )

    def printed_keys(self) -> dict[str, Any] | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                text = _REPR_OF_AN_OBJECT.sub("None", self.printed)
                keys = _plain(ast.parse(f"Config{text}", mode="eval").body)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return None
        return keys if isinstance(keys, dict) and "data" in keys else None


def _plain(node: ast.expr) -> object:
    """Return the value of a `repr`, with each dataclass as a dictionary. Nothing is run."""
    if isinstance(node, ast.Call):
        return {keyword.arg: _plain(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return list(map(_plain, node.elts))
    if isinstance(node, ast.Dict):
        return {_plain(k): _plain(v) for k, v in zip(node.keys, node.values, strict=True) if k}
    return node.value if isinstance(node, ast.Constant) else None


class LogText:
    def __init__(self, path: Path) -> None:
        self.parts = [LoggedPart(path)]
        self._row: list[float] = [math.nan] * 4
        self._saving: str | None = None
        self._last_steps: dict[bytes, int] = {}

    def feed(self, text: bytes) -> None:
        """Take some whole lines."""
        is_core = b"olmo_core." in text
        for match in _TELLING.finditer(text):
            if match["name"]:
                self._row[_COLUMNS[match["name"]]] = measure(match["value"].replace(b",", b""))
                continue
            prefix = text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]
            if match["step"]:
                self._take_step(match, prefix)
            else:
                self._take_event(match)
            part = self.parts[-1]
            part.is_core |= is_core
            part.last_line_at = time_in(prefix.decode(errors="replace")) or part.last_line_at
            part.started = part.started or part.last_line_at

    def _take_step(self, match: re.Match[bytes], prefix: bytes) -> None:
        step = int(match["step"])
        # Metrics may be printed late, and other nodes lag, so only one writer's steps must rise.
        writer = b"".join(prefix.split(b"\t")[1:3])
        if step < self._last_steps.get(writer, 0):
            self._begin_job()
        self._last_steps[writer] = step
        part = self.parts[-1]
        self._row = part.figures.setdefault(step, [math.nan] * 4)
        if match["total"].isdigit():
            part.length = int(match["total"])
        if match["epoch"]:
            first, last = part.epochs.get(int(match["epoch"]), (step, step))
            part.epochs[int(match["epoch"])] = min(first, step), max(last, step)

    def _take_event(self, match: re.Match[bytes]) -> None:
        said = {name: v.decode(errors="replace") for name, v in match.groupdict().items() if v}
        part = self.parts[-1]
        if said.keys() & {"printed", "building", "loading"}:
            is_second_try = "printed" in said and part.printed
            if part.figures or is_second_try:
                part = self._begin_job()
            part.shows_start = True
        part.printed = said.get("printed", part.printed).strip()
        if "loading" in said:
            part.loaded = said["loading"]
        counts = {n: int(said[n].replace(",", "") or 0) for n in said.keys() & _COUNTS}
        part.resumed_after = counts.get("resumed", part.resumed_after)
        part.fast_forward = counts.get("forward", part.fast_forward)
        part.entry = counts.get("entry", part.entry)
        part.batch_tokens = counts.get("batch", part.batch_tokens)
        part.ranks = counts.get("ranks", part.ranks)
        self._saving = said.get("saving", self._saving)
        if match[0].lower().startswith(b"checkpoint saved"):
            path = said.get("saved", self._saving)
            step = step_in(path)
            if path and step is not None:
                part.saves[step] = path

    def _begin_job(self) -> LoggedPart:
        self.parts.append(LoggedPart(self.parts[-1].path))
        self._last_steps, self._saving = {}, None
        return self.parts[-1]
