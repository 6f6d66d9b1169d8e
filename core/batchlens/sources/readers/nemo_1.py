"""The configs, scripts and archives of NeMo 1, which are recognised only to be refused by name."""

import re
from pathlib import Path

from batchlens.sources.source_config import ReadOptions, SourceConfig
from batchlens.trainers import unmodelled

_KEY = re.compile(r"^ +(?:splits_string|data_prefix):", re.MULTILINE)
_COMMAND = re.compile(rf"^[^#\n]*{re.escape(unmodelled.NEMO_1_PROGRAM)}", re.MULTILINE)


def recognises(path: Path, head: str) -> bool:
    is_config = path.suffix in (".yaml", ".yml") and _KEY.search(head)
    return path.suffix == ".nemo" or bool(is_config or _COMMAND.search(head))


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    raise unmodelled.nemo_1(str(paths[0]))
