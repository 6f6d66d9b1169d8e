"""The YAML that Megatron-Bridge prints as its Task Configuration, up to release 0.2."""

import re

from batchlens.common.yaml_text import parse_yaml
from batchlens.config.missing import known, or_missing
from batchlens.sources.logs.cut_numbers import is_cut

HEADING = "------- Task Configuration -------"
_FIRST = re.compile(r"^(.*)_target_: megatron\.bridge\.", re.MULTILINE)
_LAST = "-" * 34
_OWN_LINE = re.compile(r"  +\S.*|[a-z_]\w*:( \S+)?")
_ROW = re.compile(r"(?P<key> *(?:\w+:|-(?: -)*) )(?P<value>.{1,2000})")
_DAMAGED = "{damaged: true}"  # No setting takes a mapping.
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")


def keys_in(text: str) -> dict[str, str]:
    """Return each `section.key` of the last whole block, with its value's `repr`."""
    _, heading, block = text.rpartition(HEADING)
    if not heading:
        return {}
    first = _FIRST.search(block)
    if not first:
        return {}
    lines = _lines(block[first.start() :], prefix=first[1])
    config = known(or_missing(lambda: parse_yaml("\n".join(lines), "the log")))
    if not isinstance(config, dict):
        return {}
    keys = {}
    for name, section in config.items():
        if isinstance(section, dict):
            for key, value in section.items():
                keys[f"{name}.{key}"] = repr(value)
    return keys


def _lines(block: str, prefix: str) -> list[str]:
    """Return the lines of YAML without the launcher's prefix, and without other ranks' output."""
    pattern = re.escape(prefix)
    if _CLOCK.search(prefix):  # It differs from line to line.
        pattern = re.sub(r"\d", r"\\d", pattern)
    lines: list[str] = []
    for line in re.findall(f"(?m)^{pattern}(.*)", block):
        if line.rstrip() == _LAST:
            return lines
        if _OWN_LINE.fullmatch(line.rstrip()):
            lines.append(line)
        elif lines:
            row = _ROW.fullmatch(lines[-1])
            if row and is_cut(row["value"], line):
                lines[-1] = row["key"] + _DAMAGED
    return []
