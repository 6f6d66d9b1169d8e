"""The settings in the log of one job of NeMo 2."""

import re

from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    RAMPUP_BATCH_SIZE,
    TRAIN_ITERS,
    TRAINER,
    TRAINER_VERSION,
)
from batchlens.sources.logs import dialects
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.recorded.saved_keys import SavedKeys, count_in
from batchlens.sources.source_config import SourceConfig
from batchlens.trainers import megatron_family as family
from batchlens.trainers.nemo import BLEND_SIZES, RAMP_UP_FAULT, REQUESTS, NeMo

_BATCH = re.compile(r"\| global_batch_size: (\d{1,9}) \|")
_GROUPS = {
    "data": DATA_PARALLEL_SIZE,
    "tensor model": family.TENSOR_PARALLEL,
    "pipeline model": family.PIPELINE_PARALLEL,
    "context": family.CONTEXT_PARALLEL,
}


def settings_of(job: LoggedJob) -> SourceConfig:
    """Leave unsaid what the log does not show, so that a checkpoint can say it."""
    sections = dialects.sections_of(job)
    keys = SavedKeys(SourceConfig(), job.path.name)
    printed = sections.get("printed", {})
    keys.take(TRAINER, NeMo.name)
    keys.take(TRAINER_VERSION, None)
    if "ramp-up" in printed:
        keys.refuse(RAMPUP_BATCH_SIZE.name, f"[{printed['ramp-up']}, …]", RAMP_UP_FAULT)
    dataset = sections.get("dataset")
    if dataset:
        keys.take_dataset(dataset)
        keys.take(BLEND_SIZES, "0.10" if "renormalize_blend_weights" in dataset else "0.11")
    for group in _GROUPS.keys() & printed.keys():
        keys.take(_GROUPS[group], printed[group])
    if printed.get("stages first"):
        keys.take(family.STAGES_FIRST, True)
    if job.train_iters:
        keys.take(TRAIN_ITERS, job.train_iters)

    batch = _BATCH.search(job.first_line)
    size = int(batch[1]) if batch else 0
    if size:
        keys.take(GLOBAL_BATCH_SIZE, size)
        micro_batches = (count_in(printed, "data") or 0) * (count_in(printed, "microbatches") or 0)
        if micro_batches and not size % micro_batches:
            keys.take(MICRO_BATCH_SIZE, size // micro_batches)
    for stream, request in job.requests.items():
        if stream != "train" or request != size * (job.train_iters or 0):
            keys.take(REQUESTS[stream], request)
    return keys.source
