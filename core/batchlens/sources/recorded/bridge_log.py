"""The settings in the log of one job of Megatron-Bridge."""

import re

from batchlens.config.settings import DATA_PARALLEL_SIZE
from batchlens.findings import cautions
from batchlens.findings.finding import Finding
from batchlens.sources.logs import dialects
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.recorded.bridge_sections import Sections, release_of, take_config
from batchlens.sources.recorded.saved_keys import SavedKeys, count_in
from batchlens.sources.source_config import SourceConfig
from batchlens.trainers.megatron import DECREASE, TO_SKIP, skips_counted_from

_BATCH = re.compile(r"global batch size: +(\d{1,9}) \|")


def settings_of(job: LoggedJob) -> SourceConfig:
    sections = dialects.sections_of(job)
    keys = SavedKeys(SourceConfig(), job.path.name)
    dataset = sections.get("dataset", {})
    if "random_seed" in dataset or "seq_length" in dataset:
        dataset.setdefault("dataloader_type", None)  # A summary leaves out what is None.
    take_config(keys, sections, _release(job, sections))
    ranks = _ranks(job, sections)
    if ranks:
        keys.take(DATA_PARALLEL_SIZE, ranks)
    return keys.source


def caution_for(job: LoggedJob) -> Finding | None:
    if dialects.writer_of(job) != dialects.BRIDGE:
        return None
    has_config = dialects.has_bridge_config(job)
    if has_config and "dataset.random_seed" in job.arguments:
        return None
    return cautions.partial_bridge_log(job.path.name, has_config)


def _release(job: LoggedJob, sections: Sections) -> str | None:
    if not dialects.has_bridge_config(job):
        return None
    train = sections["train"]
    release = release_of(sections, has_summary="_target_" not in train)
    if release != "0.4":
        return release
    # A summary leaves out the sign of 0.5 if it is None, so look at what the job did.
    skips = train.get(TO_SKIP.name)
    words = list(map(str, skips)) if isinstance(skips, list) else []
    ignores_ramp_up = train.get("rampup_batch_size") and "microbatches" in sections.get(
        "printed", ()
    )
    if ignores_ramp_up or skips_counted_from(words, job.lines.iteration):
        return "0.5"
    return release


def _ranks(job: LoggedJob, sections: Sections) -> int | None:
    steps = count_in(sections, "printed", "microbatches")
    micro = count_in(sections, "train", "micro_batch_size")
    size = count_in(sections, "train", "global_batch_size")
    if sections.get("train", {}).get(DECREASE.name):  # Only the lines have the rounded size.
        printed = _BATCH.search(job.first_line)
        size = int(printed[1]) if printed else None
    if not (steps and micro and size) or size % (micro * steps):
        return None
    return size // (micro * steps)
