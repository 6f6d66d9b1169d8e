"""Seeded random corpora and configurations."""

import json
import random
from dataclasses import dataclass, replace

from support import random_documents, write_corpus

STREAMS = ("train", "valid", "test")
EOD, VOCABULARY = 0, 1000
MASK_SWITCHES = (
    "eod_mask_loss",
    "reset_position_ids",
    "reset_attention_mask",
    "no_create_attention_mask_in_dataloader",
)


@dataclass(frozen=True)
class Configuration:
    kind: str
    numbers: dict[str, int]
    """The flags that take one whole number, by their names in Python."""
    paths: dict[str, list[str]]
    """The words of --data-path, or of each stream's own list."""
    split: str | None
    switches: tuple[str, ...] = ()
    """Those of `MASK_SWITCHES` that are on."""
    pad_id: int | None = None
    tokenizer: str = ""

    @property
    def flags(self):
        words = ["--split", self.split] if self.split else []
        for name, number in self.numbers.items():
            words += [f"--{name.replace('_', '-')}", str(number)]
        for name, paths in self.paths.items():
            words += [f"--{name.replace('_', '-')}", *paths]
        words += [f"--{name.replace('_', '-')}" for name in self.switches]
        return [
            *words,
            "--tokenizer-type",
            "HuggingFaceTokenizer",
            "--tokenizer-model",
            self.tokenizer,
        ]


def draw(seed, folder):
    """Write some corpora into the folder, and return a configuration that reads them."""
    rng = random.Random(seed)
    configuration = _draw_order(rng, folder)
    switches = tuple(name for name in MASK_SWITCHES if rng.random() < 0.5)
    pad_id = rng.choice([None, EOD, 7, 7])
    tokenizer = _write_tokenizer(folder / "tokenizer", pad_id)
    return replace(configuration, switches=switches, pad_id=pad_id, tokenizer=tokenizer)


def _write_tokenizer(folder, pad_id):
    folder.mkdir()
    (folder / "vocab.json").write_text(json.dumps({f"t{n}": n for n in range(VOCABULARY)}))
    roles = {"eos_token": f"t{EOD}", "pad_token": None if pad_id is None else f"t{pad_id}"}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    return str(folder)


def _draw_order(rng, folder):
    corpora = []
    for name in "abcde":
        documents = random_documents(
            rng.randrange(2**32), rng.randint(30, 200), longest=rng.choice([5, 40, 150])
        )
        corpora.append(str(write_corpus(folder / name, documents, rng.choice(["uint16", "int32"]))))

    def paths(kind):
        chosen = rng.sample(corpora, 1 if kind == "one corpus" else rng.randint(2, 5))
        if kind != "weighted blend":
            return chosen
        weights = [rng.choice([rng.randint(1, 9), round(rng.uniform(0.05, 1), 3)]) for _ in chosen]
        return [str(word) for pair in zip(weights, chosen, strict=True) for word in pair]

    numbers = {
        "seed": rng.randrange(1, 100_000),
        "seq_length": rng.choice([4, 7, 16, 33]),
        "global_batch_size": rng.choice([1, 2, 6, 16]),
        "train_iters": rng.choice([rng.randint(1, 20), rng.randint(20, 150)]),
        "eval_interval": rng.randint(5, 50),
        "eval_iters": rng.randint(1, 3),
    }
    kinds = ["one corpus", "weighted blend", "unweighted blend"]
    kind = rng.choice([*kinds, "per-stream lists"])
    if kind == "per-stream lists":
        streams = ["train", *(stream for stream in STREAMS[1:] if rng.random() < 0.8)]
        lists = {f"{stream}_data_path": paths(rng.choice(kinds)) for stream in streams}
        return Configuration(kind, numbers, lists, None)
    shares = [rng.randint(20, 90), rng.randint(5, 30), rng.randint(5, 30)]
    split = rng.choice(["100,0,0", "9,1", "0.7,0.2,0.1", *[",".join(map(str, shares))] * 3])
    return Configuration(kind, numbers, {"data_path": paths(kind)}, split)
