"""The `${key}` references in OLMo's hand-written YAML."""

import re
from typing import Any

from batchlens.common import limits
from batchlens.errors import SettingError

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_GLOB = re.compile(r"\$\{path\.glob:(.*)\}", re.DOTALL)
_LONGEST_TEXT = 2**16
_MOST_STEPS = 10 * limits.YAML_VALUES


class Unresolved(SettingError):
    """Only the trainer, on its own machine, could tell the value."""


class Patterns(list[str]):
    """The arguments of `${path.glob:...}`."""


class References:
    def __init__(self, keys: dict[str, Any]) -> None:
        self._keys = keys
        self._steps = 0

    def get(self, key: str, default: object = None) -> Any:
        """Return the value of a dotted key, with its references resolved."""
        try:
            value = self._at(key.split("."), 0)
        except LookupError:
            return default
        return default if value is None else value

    def _at(self, names: list[str], depth: int) -> Any:
        value: Any = self._keys
        for place, name in enumerate(names):
            if isinstance(value, str):
                value = self._resolved(value, names[:place], depth)
            if isinstance(value, list) and name.isdecimal():
                value = value[int(name)]
            elif isinstance(value, dict):
                value = value[name]
            else:
                raise KeyError(name)
        return self._resolved(value, names, depth)

    def _resolved(self, value: Any, names: list[str], depth: int) -> Any:
        self._steps += 1
        if depth > limits.NESTING or self._steps > _MOST_STEPS:
            raise Unresolved(f"the references of {'.'.join(names)} go in a circle, or too deep")
        if isinstance(value, Patterns):
            return value
        if isinstance(value, list):
            return [self._resolved(each, [*names, "0"], depth + 1) for each in value]
        if isinstance(value, dict):
            return {n: self._resolved(v, [*names, str(n)], depth + 1) for n, v in value.items()}
        if not isinstance(value, str) or "${" not in value:
            return value
        patterns = _GLOB.fullmatch(value.strip())
        if patterns:
            text = self._filled_in(patterns[1], names, depth)
            return Patterns(pattern.strip().strip("'\"") for pattern in text.split(","))
        whole = _REFERENCE.fullmatch(value)
        if whole:
            return self._named(whole[1], names, depth)
        return self._filled_in(value, names, depth)

    def _filled_in(self, text: str, names: list[str], depth: int) -> str:
        while "${" in text:
            inner = _REFERENCE.search(text)
            if not inner or len(text) > _LONGEST_TEXT:
                raise Unresolved(f"{'.'.join(names)} has a reference that cannot be read")
            value = self._named(inner[1], names, depth)
            text = f"{text[: inner.start()]}{value}{text[inner.end() :]}"
        return text

    def _named(self, reference: str, names: list[str], depth: int) -> Any:
        key = ".".join(names)
        if ":" in reference:
            raise Unresolved(f"{key} has the resolver ${{{reference}}}, which is not modelled")
        relative = reference.strip().lstrip(".")
        dots = len(reference.strip()) - len(relative)
        start = names[:-dots] if dots else []
        try:
            return self._at([*start, *re.findall(r"[^.\[\]]+", relative)], depth + 1)
        except LookupError:
            raise Unresolved(f"{key} refers to ${{{reference}}}, which is not set") from None
