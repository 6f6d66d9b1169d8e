"""What a job prints before its first iteration: its arguments, and figures about its data."""

import re

from batchlens.sources.training_log import LastEpoch, LoggedDataset, LoggedJob

ARGUMENTS_START = re.compile(rb"--- arguments ---")
_BLOCK = re.compile(r"-- arguments --+(.*?)(end of arguments|\Z)", re.DOTALL)
# Only a name too long for dots goes without: a short word before two blanks is a line's prefix.
_ROW = re.compile(r"(?<![\w.])([A-Za-z_]\w{0,99}) (\.+|(?<=\w{32} )(?= ))(?: |$)(.*)", re.MULTILINE)
_ROW_WIDTHS = (48, 32)  # A name and its dots, in Megatron and in GPT-NeoX.
_NEOX_ENDING = re.compile(r"(updated|default)\s*$")
_VERSION = re.compile(r"(Megatron-Core version) \.* *(\S+)")
_TIME = re.compile(r"datetime: (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
_PROGRAM = re.compile(r"(?:pretrain|finetune)_\w+\.py(?=\s+--)")
_REQUESTS = re.compile(
    r"datasets target sizes.*\n+.*train: +(\w+)\s*\n.*validation: +(\w+)\s*\n.*test: +(\w+)\s*\n"
)
_DOCUMENTS = re.compile(
    r"finished creating indexed dataset.*\n+.*number of documents: (\d{1,15})\s*\n"
)
_DATASET = re.compile(
    r"loading doc-idx mapping from (?P<maps>.*_doc_idx\.npy)"
    r"|total number of samples: (?P<samples>\d{1,15})[ \t]*\n+(?:.*total number of epochs: "
    r"(?P<epochs>\d{1,15})\s*\n)?"
)
_TRAIN_RANGE = re.compile(r" train:\s*\n.*document indices in \[(\d{1,15}), (\d{1,15})\)")
_LAST_EPOCH = re.compile(
    r"last epoch number of samples \((\d{1,15})\) is \w+ than (\d\d(?:\.\d)?)% of number of "
    r"samples per epoch \((\d{1,15})\)"
)
_LOADER_MOVED = re.compile(r"setting training data start iteration to [1-9]")


def read_setup(job: LoggedJob, text: str) -> None:
    if block := _BLOCK.search(text):
        job.arguments = _rows(block[1])
        job.arguments_whole = bool(block[2])
    if job.arguments and (version := _VERSION.search(text)):
        job.arguments[version[1]] = version[2]
    if time := _TIME.search(text):
        job.started = time[1]
    job.program = "".join(_PROGRAM.findall(text[: block.start()] if block else text)[-1:])
    if requests := _REQUESTS.search(text):
        printed = zip(("train", "valid", "test"), requests.groups(), strict=True)
        job.requests = {s: int(word) for s, word in printed if word.isdecimal() and len(word) < 16}
    job.document_counts = set(map(int, _DOCUMENTS.findall(text)))
    job.resumed = bool(_LOADER_MOVED.search(text))
    job.train_ranges = [range(int(start), int(stop)) for start, stop in _TRAIN_RANGE.findall(text)]
    for needed, percentage, per_epoch in _LAST_EPOCH.findall(text):
        job.last_epochs.append(LastEpoch(int(needed), float(percentage) / 100, int(per_epoch)))
    maps = ""
    for match in _DATASET.finditer(text):
        if match["samples"]:
            epochs = int(match["epochs"]) if match["epochs"] else None
            job.datasets.append(LoggedDataset(maps, int(match["samples"]), epochs))
        maps = match["maps"] or ""


def _rows(block: str) -> dict[str, str]:
    """Other ranks print dotted tables of their own, so a row of the trainer's width wins."""
    exact: dict[str, str] = {}
    loose: dict[str, str] = {}
    for name, dots, value in _ROW.findall(block):
        fits = not dots or len(name) + len(dots) in _ROW_WIDTHS
        (exact if fits else loose).setdefault(name, value.strip())
    rows = loose | exact
    if 2 * sum(bool(_NEOX_ENDING.search(value)) for value in rows.values()) > len(rows):
        return {name: _NEOX_ENDING.sub("", value).rstrip(".") for name, value in rows.items()}
    return rows
