"""What a job prints before its first iteration: its arguments, and figures about its data."""

import re

from batchlens.sources.logs import dialects
from batchlens.sources.logs.cut_numbers import UNCUT, is_cut
from batchlens.sources.logs.logged_job import CUT_VALUE, LastEpoch, LoggedDataset, LoggedJob
from batchlens.trainers.base import BLEND_SIZE, BUILDS_BLEND, SPLIT_MATRIX

ARGUMENTS_START = re.compile(rb"--- arguments ---")
_BLOCK = re.compile(r"-- arguments --+(.*?)(end of arguments|\Z)", re.DOTALL)
# Only a name too long for dots goes without: a short word before two blanks is a line's prefix.
_ROW = re.compile(r"(?<![\w.])([A-Za-z_]\w{0,99}) (\.+|(?<=\w{32} )(?= ))(?: |$)(.*)", re.MULTILINE)
_ROW_WIDTHS = (48, 32)  # A name and its dots, in Megatron and in GPT-NeoX.
_NEOX_ENDING = re.compile(r"(updated|default)\s*$")
_VERSION = re.compile(r"(Megatron-Core version) \.* *(\S+)")
_TIME = re.compile(r"(?:datetime:|\[NeMo I) (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
_LINE_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)")
_PROGRAM = re.compile(r"(?:pretrain|finetune)_\w+\.py(?=\s+--)")
_REQUESTS = re.compile(
    r"datasets target sizes.*\n+.*train: +(\w+)\s*\n.*validation: +(\w+)\s*\n.*test: +(\w+)"
    rf"{UNCUT}\s*\n"
)
_DOCUMENTS = re.compile(
    r"finished creating indexed dataset.*\n+.*number of documents: (\d{1,15})"
    rf"{UNCUT}\s*\n"
)
_DATASET = re.compile(
    r"loading doc-idx mapping from (?P<maps>.*_doc_idx\.npy)"
    r"|total number of samples: (?P<samples>\d{1,15})" + UNCUT + r"[ \t]*\n+"
    r"(?:.*total number of epochs: (?P<epochs>\d{1,15})" + UNCUT + r"\s*\n)?"
)
_TRAIN_RANGE = re.compile(r" train:\s*\n.*document indices in \[(\d{1,15}), (\d{1,15})\)")
_LAST_EPOCH = re.compile(
    r"last epoch number of samples \((\d{1,15})\) is \w+ than (\d\d(?:\.\d)?)% of number of "
    r"samples per epoch \((\d{1,15})\)"
)
_LOADER_MOVED = re.compile(r"setting training data start iteration to [1-9]")
_DATASET_KIND = re.compile(r"building train, validation, and test datasets for (.{1,40}?) ?\.\.\.")
_HELPERS = re.compile(r"helpers(?:_cpp)?\.cpython-(\d)(\d{1,2})[a-z]?-(\w+)")
_CPUS = {"x86_64": "x86", "aarch64": "arm"}
_PYTHON_PATH = re.compile(r"/python(3\.\d{1,2})(?![\d.])(/(?:site|dist)-packages)?")
_SIGNS = {
    SPLIT_MATRIX: "Let split_matrix =",
    BUILDS_BLEND: "building indices for blendable datasets",
    BLEND_SIZE: "> size of blendable dataset:",
}


def read_setup(job: LoggedJob, text: str) -> None:
    block = _BLOCK.search(text)
    if block:
        job.arguments = _rows(block[1], whole=bool(block[2]))
        job.arguments_whole = bool(block[2])
    version = _VERSION.search(text)
    if version:
        job.states_version = True
        if job.arguments:
            job.arguments[version[1]] = version[2]
    _read_program(job, text)
    time = _TIME.search(text)
    if time:
        job.started = time[1]
    job.program = "".join(_PROGRAM.findall(text[: block.start()] if block else text)[-1:])
    requests = _REQUESTS.search(text)
    if requests:
        printed = zip(("train", "valid", "test"), requests.groups(), strict=True)
        job.requests = {s: int(word) for s, word in printed if word.isdecimal() and len(word) < 16}
    if not block:
        dialects.read_setup(job, text)
    job.document_counts = set(map(int, _DOCUMENTS.findall(text)))
    job.resumed = bool(_LOADER_MOVED.search(text))
    job.train_ranges = [range(int(start), int(stop)) for start, stop in _TRAIN_RANGE.findall(text)]
    job.last_epochs = [
        LastEpoch(int(needed), float(percentage) / 100, int(per_epoch))
        for needed, percentage, per_epoch in _LAST_EPOCH.findall(text)
    ]
    job.datasets, maps = [], ""
    for match in _DATASET.finditer(text):
        if match["samples"]:
            epochs = int(match["epochs"]) if match["epochs"] else None
            job.datasets.append(LoggedDataset(maps, int(match["samples"]), epochs))
        maps = match["maps"] or ""


def time_in(prefix: str) -> str:
    """Return the time before an iteration line. Of several, the last is the trainer's own."""
    times = _LINE_TIME.findall(prefix)
    return " ".join(times[-1]) if times else ""


def _read_program(job: LoggedJob, text: str) -> None:
    kind = _DATASET_KIND.search(text)
    if kind:
        job.dataset_kind = kind[1]
    job.signs = {sign for sign, phrase in _SIGNS.items() if phrase in text}
    helpers = _HELPERS.search(text)
    if helpers:
        job.cpu, job.python = _CPUS.get(helpers[3]), f"{helpers[1]}.{helpers[2]}"
    else:
        job.python = python_in(text)


def python_in(text: str) -> str | None:
    """Return the version in the text's paths. That of installed packages beats any other."""
    paths = _PYTHON_PATH.findall(text)
    versions = {version for version, packages in paths if packages}
    if not versions:
        versions = {version for version, _ in paths}
    return versions.pop() if len(versions) == 1 else None


def _rows(block: str, whole: bool) -> dict[str, str]:
    """Other ranks print dotted tables of their own, so a row of the trainer's width wins."""
    exact: dict[str, str] = {}
    loose: dict[str, str] = {}
    matches = list(_ROW.finditer(block))
    for place, row in enumerate(matches, start=1):
        following = matches[place] if place < len(matches) else None
        name = row[1]
        dots = row[2]
        value = row[3].strip()
        after = block[row.end() : following.start() if following else None]
        is_last = not following and not whole
        if not _NEOX_ENDING.search(value) and is_cut(value, after, is_last):
            value = CUT_VALUE
        elif is_last and not after and not _NEOX_ENDING.search(value):
            continue  # The file ends inside it.
        fits = not dots or len(name) + len(dots) in _ROW_WIDTHS
        (exact if fits else loose).setdefault(name, value)
    # Where most rows are of another width, it is a fork's own.
    rows = exact if len(exact) > len(loose) else loose | exact
    if 2 * sum(bool(_NEOX_ENDING.search(value)) for value in rows.values()) > len(rows):
        return {name: _NEOX_ENDING.sub("", value).rstrip(".") for name, value in rows.items()}
    return rows
