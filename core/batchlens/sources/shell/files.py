"""The files that a script reads, and those that it would write."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.common.textfiles import read_text
from batchlens.config.path_maps import PathMap, moved


@dataclass
class Files:
    folders: list[Path] = field(default_factory=list)
    """Where a relative path may start from."""
    moves: tuple[PathMap, ...] = ()
    included: list[Path] = field(default_factory=list)
    """Every file that was opened, or looked for."""
    named: list[str] = field(default_factory=list)
    """Every name that was looked up, before it was moved."""
    _written: dict[str, list[str]] = field(default_factory=dict)

    def located(self, name: str) -> Path:
        self.named.append(name)
        path = Path(moved(name.replace("\0", ""), self.moves))
        return next((f / path for f in self.folders if os.path.exists(f / path)), path)

    def include(self, name: str) -> Path:
        path = self.located(name)
        if path not in self.included:
            self.included.append(path)
        return path

    def texts(self, name: str) -> list[str]:
        """Return each text that the file may hold at this point. A missing file has none."""
        if self.is_written(name):
            return self._written[_key(name)]
        path = self.include(name)
        if os.path.isfile(path) and os.access(path, os.R_OK):
            return [read_text(path)]
        return []

    def is_written(self, name: str) -> bool:
        return _key(name) in self._written

    def write(self, name: str, texts: list[str], certainly: bool) -> None:
        """Remember what the script would write. Nothing is written."""
        earlier = [] if certainly else self._written.get(_key(name), [""])
        self._written[_key(name)] = list(dict.fromkeys([*earlier, *texts]))


def _key(name: str) -> str:
    """Return a name without the numbers of its unknown parts, which differ at each mention."""
    return os.path.normpath(re.sub("(?<=\ue000)\\d+", "", name))
