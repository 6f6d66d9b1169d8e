"""The windows that the installed megatron-core builds for a configuration."""

import os
import warnings

import torch.distributed
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.utils import get_blend_from_list

from differential.drawing import EOD, STREAMS, VOCABULARY


class Tokenizer:
    eod = eos = EOD
    vocab_size = VOCABULARY
    unique_identifiers = "none"

    def __init__(self, pad_id):
        if pad_id is not None:
            self.pad = pad_id


def start():
    warnings.filterwarnings("ignore", "The pad token id in the tokenizer collides")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)


def requests(numbers):
    """Return the samples that the training script, which is not in the package, asks of each."""
    iterations, batch = numbers["train_iters"], numbers["global_batch_size"]
    evaluation = numbers["eval_iters"] * batch
    evaluations = iterations // numbers["eval_interval"] + 1
    return [iterations * batch, evaluations * evaluation, evaluation]


def windows(configuration, cache):
    """Return every window and its masks, of each stream, by sample id."""
    blends = {name: get_blend_from_list(words) for name, words in configuration.paths.items()}
    per_stream = [blends.get(f"{stream}_data_path") for stream in STREAMS]
    config = GPTDatasetConfig(
        random_seed=configuration.numbers["seed"],
        sequence_length=configuration.numbers["seq_length"],
        blend=blends.get("data_path"),
        blend_per_split=per_stream if any(per_stream) else None,
        split=configuration.split,
        path_to_cache=str(cache),
        tokenizer=Tokenizer(configuration.pad_id),
        reset_position_ids="reset_position_ids" in configuration.switches,
        reset_attention_mask="reset_attention_mask" in configuration.switches,
        eod_mask_loss="eod_mask_loss" in configuration.switches,
        create_attention_mask="no_create_attention_mask_in_dataloader"
        not in configuration.switches,
    )
    sizes = requests(configuration.numbers)
    datasets = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()
    return {
        stream: [_item(dataset, sample) for sample in range(len(dataset))]
        for stream, dataset in zip(STREAMS, datasets, strict=True)
        if dataset is not None
    }


def _item(dataset, sample):
    # With no switch on, a worker keeps its first sample's loss mask, pad holes and all. That
    # depends on the worker and not on the window, so each sample is made as a worker's first.
    for part in getattr(dataset, "datasets", [dataset]):
        part.masks_and_position_ids_are_cached = False
    item = dataset[sample]
    hidden = item.get("attention_mask")
    furthest_back = [0] * len(item["tokens"])
    if hidden is not None:
        furthest_back = (~hidden[0]).int().argmax(dim=1).tolist()
    return {
        "tokens": [*item["tokens"].tolist(), int(item["labels"][-1])],
        "loss_mask": item["loss_mask"].int().tolist(),
        "position_ids": item["position_ids"].tolist(),
        "furthest_back": furthest_back,
    }
