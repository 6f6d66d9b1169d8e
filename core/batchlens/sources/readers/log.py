"""A training log as a source."""

from pathlib import Path

from batchlens.common import limits
from batchlens.config.settings import (
    TRAINER_CPU,
)
from batchlens.sources.logs import dialects, failures
from batchlens.sources.logs.iteration_lines import ITERATION
from batchlens.sources.logs.log_file import chunks_of
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.setup import ARGUMENTS_START
from batchlens.sources.recorded import bridge_log, megatron_arguments, nemo_log
from batchlens.sources.source_config import ReadOptions, SourceConfig, as_words
from batchlens.trainers import unmodelled

_BLANK_CHUNK = 2**20  # What a chunk counts for if it held nothing but NULs.


def recognises(path: Path, head: str) -> bool:
    # A script may quote an iteration line, and a job may print its script before it starts.
    signs = [ARGUMENTS_START, *dialects.SIGNS]
    if not head.startswith("#!"):
        signs += [ITERATION, *failures.FORMS]
    searched = 0
    for chunk in chunks_of(path):
        if any(sign.search(chunk) for sign in signs):
            return True
        searched = searched + (len(chunk) or _BLANK_CHUNK)
        if searched > limits.LOG_PREAMBLE_BYTES:
            break
    return False


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    from batchlens.sources.logs.follower import read_logs  # Most commands are given no log.

    log = read_logs(paths, options.quickly, options.new_logs, options.logs_begun)
    source = SourceConfig(log=log)
    if any(map(dialects.writer_of, log.jobs)):  # These have no row for the ranks.
        source.lacks_ranks = paths[0].name
    source.cautions = list(dict.fromkeys(filter(None, map(bridge_log.caution_for, log.jobs))))
    for path in paths:
        source.lies_at(path)
    return source


def settings_of(job: LoggedJob) -> SourceConfig:
    if job.settings:
        return SourceConfig(dict(job.settings[0]), recorded=job.settings[1])
    origin = job.path.name
    writer = dialects.writer_of(job)
    unmodelled.refuse_programs([job.program])
    unmodelled.refuse_dataset_kind(job.dataset_kind, origin)
    if not writer:
        return megatron_arguments.settings_of(job)
    if writer == dialects.NEMO_1:
        raise unmodelled.nemo_1(origin)
    is_bridge = writer == dialects.BRIDGE
    source = bridge_log.settings_of(job) if is_bridge else nemo_log.settings_of(job)
    source.set(TRAINER_CPU.name, as_words(job.cpu), origin, implied=True)
    return source
