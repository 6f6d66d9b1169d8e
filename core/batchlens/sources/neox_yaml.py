"""GPT-NeoX's YAML files as a source."""

import re
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.textfiles import read_text
from batchlens.config.settings import GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE, OURS, TRAINER
from batchlens.errors import DataError, TrainerStops
from batchlens.sources.flags import matters
from batchlens.sources.source_config import SourceConfig, as_words
from batchlens.trainers.neox import ACCUMULATION, NeoX

SUFFIXES = (".yml", ".yaml", ".json")
_KEY = re.compile(r"""(?:^|[{,])\s*["']?([A-Za-z][\w-]*)["']?\s*:[\s"\[\d]""", re.MULTILINE)
_NOT_KEYS = {setting.name for setting in (*OURS, GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE)}
_MOST_VALUES = 10**6


def recognises(path: Path, head: str) -> bool:
    if head.startswith("#!"):
        return False
    known = any(matters(key.replace("-", "_")) for key in _KEY.findall(head))
    return path.suffix.lower() in SUFFIXES[:2] or (known and not re.search(r"\s--[a-z]", head))


def read(paths: list[Path], quickly: bool) -> SourceConfig:
    reading = SourceConfig(lacks_ranks=paths[0].name)
    reading.set(TRAINER.name, [NeoX.name], paths[0].name)
    seen: set[str] = set()
    for number, path in enumerate(paths):
        if path.name in (earlier.name for earlier in paths[:number]):
            raise TrainerStops(f"two of its configuration files are named {path.name}")
        reading.lies_at(path)
        for written, value in _load(path).items():
            # The trainer looks for the key as written among the keys as converted.
            if written in seen:
                raise TrainerStops(f"{written} in {path} repeats a key that was already given")
            seen.add(name := str(written).replace("-", "_"))
            if name not in _NOT_KEYS and matters(name):
                explicit_null = name == ACCUMULATION.name and value is None
                reading.set(name, ["null"] if explicit_null else as_words(value), path.name)
    return reading


def _load(path: Path) -> dict[object, Any]:
    import yaml

    text = read_text(path)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.NESTING:
                raise DataError(f"{path} nests deeper than the limit of {limits.NESTING}")
        _count_values(yaml.compose(text, yaml.SafeLoader), path)
        content = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", error)
        raise DataError(f"{path}{where} is not valid YAML: {problem}") from error
    if not isinstance(content, dict):
        raise DataError(f"{path} is not a GPT-NeoX configuration: it has no keys")
    return content


def _count_values(root: Any, path: Path) -> None:
    """Aliases let a small file stand for an endless one."""
    pending, count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        if (count := count + 1) > _MOST_VALUES or depth > 2 * limits.NESTING:
            raise DataError(f"{path} expands to more than the limit of {_MOST_VALUES:,} values")
        children = node if isinstance(node, tuple) else getattr(node, "value", "")
        if not isinstance(children, str):
            pending += [(child, depth + 1) for child in children]
