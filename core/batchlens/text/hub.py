"""Hub names: the local Hugging Face cache first, then a download that cannot hang.

A name in a log or a script may be a private path on another machine, and a request would carry it
out with the user's token. So only a name that the user typed is ever downloaded.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TypeVar

from batchlens.common.progress import report
from batchlens.errors import DataError
from batchlens.text.huggingface import CONFIGURATIONS

Result = TypeVar("Result")

ANSWER_SECONDS = 4
DOWNLOAD_SECONDS = 60
VOCABULARIES = ("tokenizer.json", "vocab.json", "tokenizer.model", "spiece.model")


def folder_of(name: str, may_download: bool) -> Path:
    if not name.endswith((".json", ".model", ".model.v3", ".txt")) and name.count("/") <= 1:
        from huggingface_hub.utils import HFValidationError, validate_repo_id

        with suppress(HFValidationError):
            validate_repo_id(name)
            return cached_folder(name) or _downloaded(name, may_download)
    raise DataError(f"{name} does not exist")


def within(seconds: int, task: str, work: Callable[[], Result]) -> Result:
    """Run network work with a timeout, on a daemon thread so that it cannot delay the exit."""
    from concurrent.futures import Future
    from concurrent.futures import TimeoutError as Timeout

    from batchlens.common import threads

    outcome: Future[Result] = Future()
    if not threads.started(lambda: threads.settle(outcome, work)):
        threads.settle(outcome, work)
    for _ in range(10 * seconds):
        report(task, 0, 0)
        try:
            error = outcome.exception(timeout=0.1)
        except Timeout:
            continue
        if error:
            raise DataError(f"{task} failed ({type(error).__name__})") from error
        return outcome.result()
    raise DataError(f"{task} got no answer in {seconds} s")


def cached_folder(name: str) -> Path | None:
    from huggingface_hub import constants, try_to_load_from_cache

    for cache in filter(None, (constants.HF_HUB_CACHE, os.environ.get("TRANSFORMERS_CACHE"))):
        # A model that was fetched at one revision, such as a Pythia step, has no "main".
        snapshots = Path(cache).glob(f"models--{name.replace('/', '--')}/snapshots/*")
        for revision, file in product(["main", *sorted(s.name for s in snapshots)], VOCABULARIES):
            found = try_to_load_from_cache(name, file, cache, revision)
            if isinstance(found, str):
                return Path(found).parent
    return None


def _downloaded(name: str, may_download: bool) -> Path:
    from huggingface_hub import constants, file_exists, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars, logging

    def first_present() -> str:
        return next((file for file in VOCABULARIES if file_exists(name, file)), "")

    def download(vocabulary: str) -> Path:
        for file in CONFIGURATIONS:
            with suppress(Exception):  # Few models have all three, and only the EOD needs them.
                hf_hub_download(name, file)
        return Path(hf_hub_download(name, vocabulary)).parent

    absent = f"{name} is not a path here, nor in the local Hugging Face cache"
    if not may_download:
        raise DataError(
            f"{absent}. Give its path with --tokenizer or, to download it from the hub, "
            f"give --tokenizer {name}"
        )
    if constants.HF_HUB_OFFLINE:
        raise DataError(absent)
    disable_progress_bars()
    logging.set_verbosity_error()
    try:
        vocabulary = within(ANSWER_SECONDS, "asking the hub", first_present)
        if not vocabulary:
            raise DataError("the hub has no tokenizer of that name")
        return within(DOWNLOAD_SECONDS, "downloading it", lambda: download(vocabulary))
    except DataError as error:
        raise DataError(f"{absent}, and {error}") from error
