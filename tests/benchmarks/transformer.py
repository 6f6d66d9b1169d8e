"""A small transformer that really trains, on Python's own text, and logs as Megatron does.

The second half of its run holds planted junk, and two iterations with far too high a learning
rate. `planted.json`, beside the corpora, lists them.
"""

import json
import math
import random
from itertools import chain

import numpy as np
import torch
from torch import nn

from batchlens import open_run
from batchlens.demo import texts, tokenizer
from batchlens.text.huggingface import compiled
from benchmarks.junk import TUNED_ON, UNSEEN, Spoiler
from support import write_corpus

ITERATIONS, BATCH, SEQ_LENGTH = 1500, 16, 128
_WEIGHTS = {texts.CODE: 0.5, texts.DOCS: 0.375, texts.COMMENTS: 0.125}
_JUNK_AT = range(700, 1400, 20)
_DOSES = 4, 1, 4, 2, 6
_FAULTS = 1420, 1470
_WIDTH, _HEADS, _LAYERS = 96, 4, 2
_RATE, _FAULTY_RATE, _WARM_UP = 3e-3, 0.05, 40


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(tokenizer.SIZE, _WIDTH)
        self.places = nn.Embedding(SEQ_LENGTH, _WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                _WIDTH, _HEADS, 4 * _WIDTH, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(_LAYERS)
        )
        self.norm = nn.LayerNorm(_WIDTH)
        self.mask = nn.Transformer.generate_square_subsequent_mask(SEQ_LENGTH)
        for embedding in (self.tokens, self.places):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, batch):
        state = self.tokens(batch[:, :-1]) + self.places.weight
        for layer in self.layers:
            state = layer(state, self.mask, is_causal=True)
        logits = self.norm(state) @ self.tokens.weight.T
        return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def train(folder, seed=7):
    """Write the corpora and the log into a folder."""
    folder.mkdir(parents=True)
    documents = texts.collect()
    definition = tokenizer.train(list(chain(*documents.values()))[::16])
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    encoder = compiled(definition)

    def encode(text):
        return encoder.encode(text).ids

    for name, some in documents.items():
        write_corpus(folder / name, [[*encode(text), tokenizer.EOD_ID] for text in some])
    arguments = _arguments(folder, seed)
    run = open_run(trainer="bigscience", **arguments)
    planted = _plant(run, Spoiler(random.Random(seed), encode, run.decode, tokenizer.SIZE))
    planted += [{"it": iteration, "kind": "learning rate"} for iteration in _FAULTS]
    (folder / "planted.json").write_text(json.dumps(planted))
    spoiled_run = open_run(trainer="bigscience", **arguments)
    lines = [*_argument_lines(arguments), *_iteration_lines(spoiled_run, seed)]
    (folder / "train.log").write_text("\n".join(lines) + "\n")


def _arguments(folder, seed):
    data_path = []
    for name, weight in _WEIGHTS.items():
        data_path += [str(weight), str(folder / name)]
    return {
        "data_parallel_size": 1,
        "data_path": data_path,
        "dataloader_type": "single",
        "eval_interval": 10 * ITERATIONS,
        "eval_iters": 1,
        "global_batch_size": BATCH,
        "micro_batch_size": BATCH,
        "seed": seed,
        "seq_length": SEQ_LENGTH,
        "split": "96,2,2",
        "tokenizer_name_or_path": str(folder / "tokenizer.json"),
        "tokenizer_type": "PretrainedFromHF",
        "train_iters": ITERATIONS,
        "train_weighted_split_paths": None,
    }


def _plant(run, spoiler):
    """Overwrite some windows of the one corpus that is read for less than an epoch."""
    kinds = list((TUNED_ON | UNSEEN).items())
    planted, writes = [], []
    for number, iteration in enumerate(_JUNK_AT):
        name, kind = kinds[number % len(kinds)]
        windows = map(run.read, run.samples(iteration).tolist())
        of_code = [window for window in windows if window.documents[0].corpus.name == texts.CODE]
        chosen = spoiler.chance.sample(of_code, _DOSES[number % len(_DOSES)])
        for window in chosen:
            writes += _writes(window, spoiler.spoiled(kind, window.tokens))
        planted.append({"it": iteration, "kind": name, "samples": [w.sample for w in chosen]})
    with open(f"{chosen[0].documents[0].corpus.prefix}.bin", "r+b") as file:
        for offset, content in writes:
            file.seek(offset)
            file.write(content)
    return planted


def _writes(window, tokens):
    """Yield the offsets in the `.bin`, and the bytes, that make a window hold these tokens."""
    done = 0
    for span in window.documents:
        start = span.corpus.starts_of(np.array([span.document]))[0] + span.offset
        yield int(start) * tokens.itemsize, tokens[done : done + span.length].tobytes()
        done += span.length


def _argument_lines(arguments):
    yield " arguments ".center(59, "-")
    for name, value in (arguments | {"log_interval": 1, "lr": _RATE}).items():
        yield f"  {name} {'.' * (48 - len(name))} {value}"
    yield " end of arguments ".center(59, "-")


def _learning_rate(iteration):
    if iteration in _FAULTS:
        return _FAULTY_RATE
    decay = 0.55 + 0.45 * math.cos(math.pi * iteration / ITERATIONS)
    return _RATE * min(iteration / _WARM_UP, decay)


def _iteration_lines(run, seed):
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    model = Transformer()
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.01)
    for iteration in range(1, ITERATIONS + 1):
        rate = _learning_rate(iteration)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss = model(torch.from_numpy(run.batch(iteration).astype(np.int64)))
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        yield (
            f" iteration {iteration:8}/{ITERATIONS:8} | consumed samples: {iteration * BATCH:12} | "
            f"learning rate: {rate:.3E} | global batch size: {BATCH:5} | "
            f"lm loss: {loss.item():.6E} | grad norm: {norm.item():.3f} |"
        )
