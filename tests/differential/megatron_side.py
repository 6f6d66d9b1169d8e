"""The windows that the installed megatron-core builds for a configuration."""

import os

import torch.distributed
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.utils import get_blend_from_list

from differential.drawing import STREAMS


class Tokenizer:
    eod, vocab_size = 0, 1000
    unique_identifiers = "none"


def start():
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
    """Return every window of each stream that exists, in the order of the sample ids."""
    blends = {name: get_blend_from_list(words) for name, words in configuration.paths.items()}
    per_stream = [blends.get(f"{stream}_data_path") for stream in STREAMS]
    config = GPTDatasetConfig(
        random_seed=configuration.numbers["seed"],
        sequence_length=configuration.numbers["seq_length"],
        blend=blends.get("data_path"),
        blend_per_split=per_stream if any(per_stream) else None,
        split=configuration.split,
        path_to_cache=str(cache),
        tokenizer=Tokenizer(),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    sizes = requests(configuration.numbers)
    datasets = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()
    return {
        stream: [_window(dataset[sample]) for sample in range(len(dataset))]
        for stream, dataset in zip(STREAMS, datasets, strict=True)
        if dataset is not None
    }


def _window(item):
    return [*item["tokens"].tolist(), int(item["labels"][-1])]
