"""Local copies of a tokenizer that lies on a server."""

import re
from pathlib import Path

from batchlens.errors import DataError
from batchlens.storage.copies import local_copy, save_copy
from batchlens.storage.dispatch import exists
from batchlens.storage.urls import Url
from batchlens.text import hub
from batchlens.text.huggingface import CONFIGURATIONS

_OF_A_MODEL = re.compile(r"hf://(?!datasets/)([^/@]+/[^/@]+)/tokenizer\.json")
_FILE_SUFFIXES = (".json", ".model", ".v3", ".txt", ".tiktoken")


def copy_of(url: Url) -> Path:
    """Return a file or a folder that holds the same tokenizer."""
    model = _OF_A_MODEL.fullmatch(str(url))
    if model:
        from batchlens.storage.remote import published_content

        return hub.cached_folder(model[1]) or save_copy(url, published_content(url))
    if url.name == "tokenizer.json":
        _copy_configurations(url.parent)
    if url.suffix in _FILE_SUFFIXES:
        return local_copy(url)
    for name in hub.VOCABULARIES:  # Few servers can list a folder.
        if exists(url / name):
            _copy_configurations(url)
            return local_copy(url / name).parent
    raise DataError(f"{url} holds none of {', '.join(hub.VOCABULARIES)}")


def _copy_configurations(folder: Path) -> None:
    for name in CONFIGURATIONS:
        if exists(folder / name):
            local_copy(folder / name)
