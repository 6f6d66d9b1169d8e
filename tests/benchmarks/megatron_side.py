"""The same work through megatron-core, in a process of its own."""

import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import torch.distributed
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder


class Tokenizer:
    eod, vocab_size = 0, 50_277
    unique_identifiers = "none"


def first_window(job):
    config = GPTDatasetConfig(
        random_seed=1234,
        sequence_length=2048,
        blend=(job["corpora"], job.get("weights")),
        split="1,0,0",
        path_to_cache=job["cache"],
        tokenizer=Tokenizer(),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    builder = BlendedMegatronDatasetBuilder(
        GPTDataset, [job["samples"], 0, 0], lambda: True, config
    )
    dataset, sample = builder.build()[0], job["sample"]
    dataset[sample]
    if "weights" in job:
        part = dataset.datasets[dataset.dataset_index[sample]]
        return part, dataset.dataset_sample_index[sample]
    return dataset, sample


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, [time.perf_counter() - wall, time.process_time() - cpu]


def save_windows(dataset, count, path):
    with open(path, "wb") as file:
        for sample in range(count):
            item = dataset[sample]
            file.write(np.append(item["tokens"], item["labels"][-1]).astype(np.uint16).data)


def merge(job):
    builder = IndexedDatasetBuilder(f"{job['output']}.bin", dtype=np.uint16)
    for prefix in job["inputs"]:
        builder.add_index(prefix)
    builder.finalize(f"{job['output']}.idx")
    for suffix in (".bin", ".idx"):
        with open(job["output"] + suffix, "rb") as file:
            os.fsync(file.fileno())


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main(job):
    imported, result = peak(), {}
    if "inputs" in job:
        _, cost = timed(lambda: merge(job))
        return {"cost": [*cost, peak() - imported]}
    Path(job["cache"]).mkdir(exist_ok=True)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    (dataset, item), cost = timed(lambda: first_window(job))
    result["cost"] = [*cost, peak() - imported]
    result["documents"] = dataset._query_document_sample_shuffle_indices(item)[1].tolist()
    if "windows" in job:
        result["read"] = [
            timed(lambda: save_windows(dataset, job["windows"], job["output"]))[1][0]
            for _ in range(2)
        ]
    return result


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
print(json.dumps(main(json.loads(sys.argv[1]))))
