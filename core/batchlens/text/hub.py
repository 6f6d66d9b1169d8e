"""Hub names: the local Hugging Face cache first, then a download that cannot hang."""

import os
import re
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as Timeout
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

from batchlens.common.progress import report
from batchlens.errors import DataError

Result = TypeVar("Result")

ANSWER_SECONDS = 4
DOWNLOAD_SECONDS = 60
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "tokenizer.model", "spiece.model")
_CONFIGURATIONS = ("tokenizer_config.json", "special_tokens_map.json", "config.json")


def folder_of(name: str) -> Path:
    if not _NAME.fullmatch(name) or name.endswith((".json", ".model", ".txt")):
        raise DataError(f"{name} does not exist")
    return _cached(name) or _downloaded(name)


def within(seconds: int, task: str, work: Callable[[], Result]) -> Result:
    """Give up on work that waits for a network. A daemon thread does not hold up the exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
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


def _cached(name: str) -> Path | None:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("HF_HOME") or os.path.join(user_cache, "huggingface")
    variables = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")
    for cache in filter(None, (*map(os.environ.get, variables), os.path.join(home, "hub"))):
        model = Path(cache, f"models--{name.replace('/', '--')}")
        main = model / "refs" / "main"
        preferred = [model / "snapshots" / main.read_text().strip()] if main.is_file() else []
        for snapshot in (*preferred, *sorted(model.glob("snapshots/*"))):
            if any((snapshot / file).is_file() for file in _VOCABULARIES):
                return snapshot
    return None


def _downloaded(name: str) -> Path:
    absent = f"{name} is not a path here, nor in the local Hugging Face cache"
    switches = (os.environ.get(f"{name}_OFFLINE", "") for name in ("HF_HUB", "TRANSFORMERS"))
    if any(switch.lower() in ("1", "on", "true", "yes") for switch in switches):
        raise DataError(absent)
    try:
        from huggingface_hub import file_exists, hf_hub_download
        from huggingface_hub.utils import disable_progress_bars, logging

        disable_progress_bars()
        logging.set_verbosity_error()

        def first_present() -> str:
            return next((file for file in _VOCABULARIES if file_exists(name, file)), "")

        def download(vocabulary: str) -> Path:
            for file in _CONFIGURATIONS:
                with suppress(Exception):  # Few models have all three, and only the EOD needs them.
                    hf_hub_download(name, file)
            return Path(hf_hub_download(name, vocabulary)).parent

        if not (vocabulary := within(ANSWER_SECONDS, "asking the hub", first_present)):
            raise DataError("the hub offers no tokenizer of that name")
        return within(DOWNLOAD_SECONDS, "downloading it", lambda: download(vocabulary))
    except (DataError, ImportError) as error:
        raise DataError(f"{absent}, and {error}") from error
