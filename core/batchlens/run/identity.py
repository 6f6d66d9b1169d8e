"""Telling whether two command lines name the same run, for marks and for the app's memory.

A run has a key for each of its jobs, and what is kept about it is filed under the first. Anything
filed under any of its keys is the run's. So a run stays the same when its log grows, when a job is
added, and when it is named by its folder in place of its files. A run that has no log is known by
its checkpoints' folder or its script. Failing that, it is known by its corpora and order.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from batchlens.config import settings
from batchlens.corpus.paths import index_path
from batchlens.sources.checkpoints.layout import ITERATION_FOLDER
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.logged_job import OF_THE_NODE, LoggedJob
from batchlens.storage.urls import without_secrets

_DIGITS = 16
_NO_CONTENT = "0" * _DIGITS
_NAME = re.compile(rf".*-(?P<place>[0-9a-f]{{{_DIGITS}}})-(?P<content>[0-9a-f]{{{_DIGITS}}})")
_ORDER_FLAGS = (settings.TRAINER, settings.SEED, settings.SEQ_LENGTH, settings.SPLIT)


@dataclass(frozen=True)
class RunKey:
    label: str
    """For a person who looks through the folders."""
    place: str
    """A digest of where the source is."""
    content: str = _NO_CONTENT
    """A digest of how a job's log begins, which finds the job after its log has moved."""

    @property
    def name(self) -> str:
        label = re.sub(r"[^A-Za-z0-9_.]+", "_", self.label)[:40].lstrip(".")
        return f"{label}-{self.place}-{self.content}"

    def matches(self, name: str) -> bool:
        found = _NAME.fullmatch(name)
        if not found:
            return False
        same_content = self.content != _NO_CONTENT and found["content"] == self.content
        return same_content or found["place"] == self.place


def keys_of(inputs: Inputs) -> list[RunKey]:
    """Return at least one key. This opens no corpus, so it works when the data has moved."""
    folders = filter(None, (reading.save_folder for reading in inputs.readings))
    keys = [_key_of_files([folder]) for folder in folders]
    if inputs.log:
        for job in inputs.log.jobs:
            keys.append(_key_of_job(job))
            if job.event_file:
                keys.append(_key_of_job(job.event_file))
    if inputs.checkpoint:
        keys.append(_key_of_files([_save_folder(inputs.checkpoint.path)]))
    scripts = _scripts(inputs)
    if scripts:
        keys.append(
            _key_of_files(scripts, inputs.arguments.flags.words_of(settings.SCRIPT_ARGS.name))
        )
    return keys or [_key_of_data(inputs)]


def folders_of(keys: list[RunKey], parent: Path) -> list[Path]:
    """Return the folders in `parent` that are named for any of the keys."""
    try:
        names = sorted(os.listdir(parent))
    except FileNotFoundError:
        return []
    return [parent / name for name in names if any(key.matches(name) for key in keys)]


def fingerprint_of(job: LoggedJob) -> str | None:
    """Return what tells a job from all others, once it has logged an iteration."""
    if not job.first_line:
        return None
    arguments = [item for item in job.arguments.items() if item[0] not in OF_THE_NODE]
    return _digest(job.started, job.first_line, sorted(arguments))


def _key_of_job(job: LoggedJob) -> RunKey:
    place = _digest(os.path.realpath(job.path))
    fingerprint = fingerprint_of(job)
    if fingerprint and job.started:  # Without a time, two runs could begin with the same lines.
        return RunKey(job.path.name, place, fingerprint)
    return RunKey(job.path.name, place)


def _key_of_files(paths: list[Path], words: tuple[str, ...] = ()) -> RunKey:
    places = sorted(map(os.path.realpath, paths))
    return RunKey(os.path.basename(places[0]), _digest(*places, *words))


def _key_of_data(inputs: Inputs) -> RunKey:
    words = list(map(_real_if_there, inputs.arguments.sources))
    for name, given in sorted(inputs.arguments.flags.values.items()):
        if name.endswith(("data_path", "data_paths", "split_paths", "args_path")):
            words += map(_real_if_there, given.words)
    label = os.path.basename(words[-1]) if words else "run"
    for setting in _ORDER_FLAGS:
        words += [setting.name, *inputs.arguments.flags.words_of(setting.name)]
    return RunKey(label, _digest(*words))


def _real_if_there(word: str) -> str:
    path = os.path.expanduser(word).removesuffix(".bin")
    for candidate in (str(index_path(Path(path))), path):
        if os.path.exists(candidate):
            return os.path.realpath(candidate)
    return without_secrets(word)


def _save_folder(checkpoint: Path) -> Path:
    """Return the folder that holds all of the run's checkpoints."""
    real = Path(os.path.realpath(checkpoint))
    for folder in [real, *real.parents][:3]:
        if ITERATION_FOLDER.fullmatch(folder.name):
            return folder.parent
    return real


def _scripts(inputs: Inputs) -> list[Path]:
    """Return the scripts and config files that were named, without those that they include."""
    named = {os.path.realpath(os.path.expanduser(word)) for word in inputs.arguments.sources}
    scripts = []
    for reading in inputs.readings:
        if not (reading.log or reading.checkpoint):
            scripts += [file for file in reading.files if os.path.realpath(file) in named]
    return scripts


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGITS]
