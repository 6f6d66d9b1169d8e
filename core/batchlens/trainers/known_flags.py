"""Which releases declare which flags. The facts are in `known_flags.txt`."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

# The flags of torchrun and deepspeed, which a command line may mix with the trainer's.
_LAUNCHER_FLAGS = (
    "nproc_per_node nnodes node_rank master_addr master_port rdzv_id rdzv_backend rdzv_endpoint "
    "rdzv_conf max_restarts standalone tee redirects role log_dir use_env num_gpus num_nodes "
    "hostfile"
)


@cache
def _table() -> dict[str, str]:
    """Return, for each flag, the heading that names its releases."""
    table = dict.fromkeys(_LAUNCHER_FLAGS.split(), "")
    heading = ""
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            heading = line.strip("[]").removeprefix("rows")
        elif not line.startswith("#"):
            table |= dict.fromkeys(line.split(), heading)
    return table


def is_known(name: str) -> bool:
    """Return whether any release has this flag. A log lists `--no-x` and `--disable-x` as x."""
    return any(prefix + name in _table() for prefix in ("", "no_", "disable_"))


def undeclared(trainer: str, version: str, names: Iterable[str]) -> list[str]:
    """Return those of the flags that some release declares, and that this one does not."""
    headings = ((name, _table().get(name)) for name in names)
    return [name for name, heading in headings if heading and not _lists(heading, trainer, version)]


@cache
def _lists(heading: str, trainer: str, version: str) -> bool:
    for name, _, versions in (entry.partition(":") for entry in heading.split()):
        if name == trainer:
            return not versions or any(_covers(span, version) for span in versions.split(","))
    return False


def _covers(span: str, version: str) -> bool:
    first, dash, last = span.partition("-")
    if not dash:
        return span == version
    return int(first[2:]) <= int(version[2:]) <= int(last[2:])  # Only Core has spans: 0.4-0.20.
