"""What a run's own files say about one job, and no flag could: its start, and the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from batchlens.corpus.token_file import TokenFile, TokenFormat
from batchlens.findings.finding import Finding


@dataclass(frozen=True)
class Counters:
    """The loader's state in a checkpoint."""

    origin: str
    iteration: int
    epoch: int
    windows: int
    """Seen in this epoch."""
    tokens: int | None = None
    """Seen in the whole run."""


class Fingerprint(NamedTuple):
    origin: str
    digest: str


class Source(NamedTuple):
    name: str
    ratio: float
    paths: tuple[str, ...]


class SourceMixture(NamedTuple):
    sources: tuple[Source, ...]
    requested_tokens: int
    batch_tokens: int


@dataclass(frozen=True)
class Start:
    """How one job took up the run, and what it left behind."""

    after: int = 0
    batch_size: int | None = None
    fast_forward: int = 0
    epoch: int | None = None
    """The one that its config names."""
    keeps_offset: bool = False
    """Whether its loader has persistent workers."""
    loaded: Counters | None = None
    saved: tuple[Counters, ...] = ()
    logged_entry: int | None = None
    """Where its log says that it began in the epoch."""
    is_known: bool = True
    """False if `after` is only the likeliest iteration."""


@dataclass(frozen=True, eq=False)
class Record:
    origin: str = ""
    words: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The settings as recorded, by name."""
    starts: tuple[Start, ...] = (Start(),)
    """Those of the jobs that it continues, and then its own."""
    reached: int = 0
    """The last iteration that it is known to have run."""
    only_a_config: bool = True
    has_log: bool = False
    """Whether the run is shown as a tree of jobs."""
    mixture: SourceMixture | None = None
    listed_paths: tuple[str, ...] = ()
    """From `data_paths.txt`."""
    paths_are_final: bool = False
    """Whether the data paths are already expanded and permuted."""
    tokenizer_ids: Mapping[str, object] = field(default_factory=dict)
    fingerprint: Fingerprint | None = None
    order_folders: tuple[Path, ...] = ()
    owns_order_folder: bool = False
    """Whether no other run keeps its orders there."""
    indices_folder: Path | None = None
    checkpoints: Mapping[int, str] = field(default_factory=dict)
    """The paths of those on this job's line, by iteration."""
    log_name: str = ""
    logged_epochs: tuple[tuple[int, int], ...] = ()
    """The first and the last logged iteration of each epoch, each with the epoch."""
    logged_length: int | None = None
    disagreements: tuple[Finding, ...] = ()
    """Between its log and its config."""
    ranks_in_a_row: int = 1
    ranks_per_copy: int = 1
    opened: dict[tuple[Path, TokenFormat], TokenFile] = field(default_factory=dict)
    """The jobs of a run share this, so that each file is opened once."""
