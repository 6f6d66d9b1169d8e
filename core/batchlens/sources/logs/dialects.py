"""The setup of Megatron-Bridge's and NeMo's jobs, which print no block of arguments.

Their settings become the job's `arguments` all the same, as `section.key` and a `repr`.
"""

import ast
import re
import warnings
from itertools import pairwise
from typing import Any

from batchlens.sources.logs import bridge_summary, bridge_yaml, builder_line
from batchlens.sources.logs.cut_numbers import UNCUT
from batchlens.sources.logs.logged_job import LoggedJob

BRIDGE, NEMO, NEMO_1 = "bridge", "nemo", "nemo 1"
UNREADABLE = object()
"""In place of a value whose `repr` is no literal."""

_HEADINGS = bridge_summary.HEADING, bridge_yaml.HEADING
_NEMO_1_HEADING = "Experiment configuration"
SIGNS = (
    *(re.compile(re.escape(heading).encode()) for heading in _HEADINGS),
    re.compile(rb"\[NeMo [IWE] \d{4}-"),
    re.compile(rb"\*\*\* " + _NEMO_1_HEADING.encode()),
    re.compile(rb"DatasetConfig\(dataloader_type="),
)
"""Any one of these makes a file a log."""
SETUP_PHRASES = (
    b"Configuration Summary ",
    b"- Task Configuration -",
    b"microbatches to constant",
    b" splits with ",
    b"has data parallel group",
)
"""Each is printed before a job's first iteration only. They hold no sign of a regex."""

_NEMO = re.compile(r"\[NeMo [IWE] ")
_MICROBATCHES = re.compile(r"setting number of microbatches to constant (\d{1,9})" + UNCUT + r"\s")
_RAMP_UP = re.compile(r"will use batch size rampup starting from global batch size (\d{1,9})")
_GROUP = re.compile(
    r"Rank \d+ has (data|context|tensor model|pipeline model) parallel group ?: \[([\d, ]+)\]"
)
_BRIDGE_SIGN = "dataset.dataloader_type"


def read_setup(job: LoggedJob, text: str) -> None:
    keys = bridge_summary.keys_in(text) or bridge_yaml.keys_in(text)
    builder = builder_line.last_in(text)
    if builder:
        keys |= {f"dataset.{name}": value for name, value in builder.fields.items()}
        keys["dataset.class"] = repr(builder.dataset_class)
    if _BRIDGE_SIGN in keys or any(heading in text for heading in _HEADINGS):
        writer = BRIDGE
    elif _NEMO_1_HEADING in text and not job.first_line:
        writer, keys = NEMO_1, {}
    elif "Training epoch " in job.first_prefix or (not job.first_line and _NEMO.search(text)):
        writer = NEMO
    else:
        return
    job.signs = job.signs | {writer}
    job.requests = (builder.requests if builder else {}) or job.requests
    if keys or writer == NEMO_1:
        job.arguments = keys | _figures(text) | {"writer": repr(writer)}
        interval = keys.get("logger.log_interval")
        if interval:
            job.arguments["log_interval"] = interval


def _figures(text: str) -> dict[str, str]:
    figures, strides = {}, {}
    for kind, printed in _GROUP.findall(text):
        ranks = re.findall(r"\d{1,9}", printed)
        figures[f"printed.{kind}"] = str(len(ranks))
        if len(ranks) > 1:
            strides[kind] = int(ranks[1]) - int(ranks[0])
    if {"data", "pipeline model"} <= strides.keys():
        figures["printed.stages first"] = str(strides["pipeline model"] < strides["data"])
    for name, pattern in ("microbatches", _MICROBATCHES), ("ramp-up", _RAMP_UP):
        figures |= {f"printed.{name}": count for count in pattern.findall(text)[-1:]}
    return figures


def writer_of(job: LoggedJob) -> str | None:
    """Return which of these trainers wrote the job's log, if any did."""
    for writer in (BRIDGE, NEMO, NEMO_1):
        if writer in job.signs or job.arguments.get("writer") == repr(writer):
            return writer
    return None


def has_bridge_config(job: LoggedJob) -> bool:
    return any(key.startswith("train.") for key in job.arguments)


def join_halves(jobs: list[LoggedJob]) -> None:
    """Bridge prints its config to standard output, and the builder's line to standard error."""
    own = [job for job in jobs if writer_of(job) == BRIDGE]
    halves = [job for job in own if not has_bridge_config(job) and not len(job.lines.iteration)]
    if halves and all(_data_of(half) == _data_of(halves[0]) for half in halves):
        for job in filter(has_bridge_config, own):
            if "dataset.class" not in job.arguments:
                job.arguments = halves[0].arguments | job.arguments
    for earlier, job in pairwise(own):
        if not has_bridge_config(job):
            job.arguments = earlier.arguments | job.arguments


def _data_of(job: LoggedJob) -> dict[str, str]:
    return job.arguments | {"dataset.tokenizer": ""}  # That one holds an address in memory.


def sections_of(job: LoggedJob) -> dict[str, dict[str, Any]]:
    """Return the job's arguments as values, by section and key."""
    sections: dict[str, dict[str, Any]] = {}
    for name, printed in job.arguments.items():
        section, _, key = name.partition(".")
        sections.setdefault(section, {})[key] = literal(printed)
    return sections


def literal(printed: str) -> object:
    """Return the value that has this `repr`, or `UNREADABLE`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(printed)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return UNREADABLE
