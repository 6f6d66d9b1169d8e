"""The summary of its configuration that Megatron-Bridge prints from release 0.3."""

import re
from itertools import pairwise

from batchlens.sources.logs.cut_numbers import is_cut
from batchlens.sources.logs.logged_job import CUT_VALUE

HEADING = "Configuration Summary (Non-Default Values vs Megatron Core)"
_OTHERS = "Other Configuration Values:"
_LINE = re.compile(
    r"\[(?P<section>[a-z_]+)\](?::| Non-default values .*:) *$"
    r"|  (?P<key>[A-Za-z_]\w*): (?P<value>.*)"
    r"|(?P<end>={20,}) *$",
    re.MULTILINE,
)
_DEFAULT = "  (Mcore default: "


def keys_in(text: str) -> dict[str, str]:
    """Return each `section.key` of the last whole summary, with its value's `repr`."""
    _, heading, block = text.rpartition(HEADING)
    others = block.find(_OTHERS)
    if not heading or others < 0:
        return {}
    keys: dict[str, str] = {}
    section = ""
    for line, following in pairwise(_LINE.finditer(block)):
        section = line["section"] or section
        if line["key"]:
            value = line["value"].partition(_DEFAULT)[0].strip()
            cut = is_cut(value, block[line.end() : following.start()])
            keys.setdefault(f"{section}.{line['key']}", CUT_VALUE if cut else value)
        if following["end"] and following.start() > others:
            return keys
    return {}
