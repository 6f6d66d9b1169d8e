"""A tokenizer's file as a source, which is short for `--tokenizer FILE`."""

from pathlib import Path

from batchlens.config.settings import TOKENIZER
from batchlens.sources.source_config import ReadOptions, SourceConfig


def recognises(path: Path, head: str) -> bool:
    is_json = head.lstrip().startswith("{")
    holds_tokens = '"added_tokens"' in head or "vocab" in path.name
    return path.suffix == ".model" or (is_json and holds_tokens)


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    source = SourceConfig()
    source.set(TOKENIZER.name, [str(paths[-1])], "source")
    return source
