"""YAML, loaded as plain data and within limits."""

from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.common.textfiles import read_text
from batchlens.errors import DataError


def read_yaml(path: Path) -> object:
    return parse_yaml(read_text(path, limits.YAML_BYTES), str(path))


def parse_yaml(text: str, name: str) -> object:
    import yaml

    try:
        _check_size(text, name)
        return yaml.load(text, _loader())
    except RecursionError:
        raise DataError(f"{name} nests deeper than the limit of {limits.NESTING}") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", error)
        raise DataError(f"{name}{where} is not valid YAML: {problem}") from error


def _loader() -> Any:
    """PyYAML has its fast loader only where it was built with libyaml."""
    import yaml

    return getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _check_size(text: str, name: str) -> None:
    """Refuse a file that is too deep, or too large once its aliases are written out."""
    import yaml

    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    anchored: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _loader()):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            anchored[event.anchor] = (limits.YAML_VALUES, 0)  # Within itself it is endless.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, earlier_values, earlier_characters = opened.pop()
            anchored[anchor] = (values - earlier_values, characters - earlier_characters)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (0, len(event.value))
            characters += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchored.get(event.anchor, (0, 0))
            values, characters = values + more_values, characters + more_characters
        values += 1
        if len(opened) > limits.NESTING:
            raise DataError(f"{name} nests deeper than the limit of {limits.NESTING}")
        if values > limits.YAML_VALUES or characters > limits.YAML_BYTES:
            raise DataError(
                f"{name} expands past the limit of {limits.YAML_VALUES:,} values or "
                f"{byte_size(limits.YAML_BYTES)}"
            )
