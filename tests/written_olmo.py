"""Runs of OLMo and OLMo-core as they leave them on disk, from a plain simulation of each loop.

    python tests/written_olmo.py FOLDER [olmo | olmo-core]

writes the token files, a tokenizer and a run of two jobs with a loss spike, and prints how to open
it. In a test, `write_files` and then `Simulation.job` for each job do the same.
"""

import gzip
import hashlib
import json
import math
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import yaml

from written_checkpoints import archive

EOD, VOCABULARY = 1, 1000


def write_files(folder, sizes=(900, 1300, 700), dtype="uint16", seed=0, longest=40):
    """Write files of so many tokens, whose documents are of random lengths."""
    random = np.random.default_rng(seed)
    paths = []
    for number, size in enumerate(sizes):
        tokens = np.minimum(random.zipf(1.2, size) + 1, random.integers(2, VOCABULARY, size))
        ends = np.cumsum(random.integers(2, longest, size))
        tokens[ends[ends < size]] = EOD
        tokens[-1:] = EOD
        paths.append(Path(folder, f"part-{number:02}.npy"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        tokens.astype(dtype).tofile(paths[-1])
    return paths


class Simulation:
    """`batches` holds each iteration's windows, by micro-step, rank and slot."""

    def __init__(self, folder, paths, trainer="olmo", length=16, seed=5, steps=60, dtype="uint16"):
        self.folder, self.paths, self.trainer = Path(folder), paths, trainer
        self.length, self.seed, self.steps, self.dtype = length, seed, steps, dtype
        self.is_core = trainer == "olmo-core"
        self.windows = []
        for path in paths:
            tokens = np.fromfile(path, dtype)
            self.windows += tokens[: len(tokens) // length * length].reshape(-1, length).tolist()
        self.batches, self.states = {}, {0: (int(self.is_core), 0, 0)}
        self.tokenizer = None
        self.loss = lambda step, windows: 5 - step / 1000
        self._jobs, self._time = 0, datetime(2025, 1, 1)
        self.folder.mkdir(parents=True, exist_ok=True)

    def order(self, epoch):
        order = np.arange(len(self.windows), dtype=np.uint32)
        np.random.Generator(np.random.PCG64(self.seed + epoch)).shuffle(order)
        return order

    def job(self, until, after=0, batch=8, micro=2, ranks=2, saves=(), fast_forward=0, **data):
        """Run from a checkpoint to an iteration. `data` adds keys to OLMo's `data` section."""
        self._jobs += 1
        self._lines = []
        config = self._config(after, batch, micro, ranks, fast_forward, data)
        epoch, seen, tokens = self.states[after]
        seen += batch * fast_forward
        self._log_start(after, batch, ranks, fast_forward, seen)
        entry = seen // batch * batch if self.is_core else seen
        order = self._stored_order(epoch, ranks)
        indices = [[] for _ in range(ranks)]
        for step in range(after + 1, until + 1):
            if entry + batch > len(order):
                epoch, entry, seen = epoch + 1, 0, 0
                order = self._stored_order(epoch, ranks)
            hands = [order[entry : entry + batch][rank::ranks].tolist() for rank in range(ranks)]
            entry, seen, tokens = entry + batch, seen + batch, tokens + batch * self.length
            self.batches[step] = []
            for start in range(0, batch // ranks, micro):
                for hand in hands:
                    self.batches[step] += [self.windows[n] for n in hand[start : start + micro]]
            for lines, hand in zip(indices, hands, strict=True):
                lines.append("\t".join(map(str, [step, *hand])) + "\n")
            self._log_step(step, epoch)
            if step in saves:
                self.states[step] = epoch, seen, tokens
                self._save(step, config, ranks)
        (self.folder / f"job{self._jobs}.log").write_text("".join(self._lines))
        if not self.is_core:
            if not after:
                (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
            (self.folder / "data-indices").mkdir(exist_ok=True)
            for rank, lines in enumerate(indices):
                path = self.folder / f"data-indices/rank{rank}.tsv.gz"
                path.write_bytes(gzip.compress("".join(lines).encode()))
        return self

    def checkpoint(self, step):
        return self.folder / (f"step{step}" if self.is_core else f"step{step}-unsharded")

    def _config(self, after, batch, micro, ranks, fast_forward, data):
        paths = list(map(str, self.paths))
        if self.is_core:
            ids = {"vocab_size": VOCABULARY, "eos_token_id": EOD, "pad_token_id": 0}
            return {
                "dataset": {
                    "tokenizer": ids | ({"identifier": self.tokenizer} if self.tokenizer else {}),
                    "paths": paths,
                    "dtype": self.dtype,
                    "sequence_length": self.length,
                    "work_dir": str(self.folder / "dataset-cache"),
                    "_CLASS_": "olmo_core.data.numpy_dataset.NumpyFSLDatasetConfig",
                },
                "data_loader": {"global_batch_size": batch * self.length, "seed": self.seed},
                "train_module": {"rank_microbatch_size": micro * self.length},
                "trainer": {
                    "save_folder": str(self.folder),
                    "max_duration": {"value": self.steps, "unit": "steps"},
                },
            }
        model = {"max_sequence_length": self.length, "vocab_size": VOCABULARY, "eos_token_id": EOD}
        return {
            "seed": self.seed,
            "model": model,
            "tokenizer": {"identifier": self.tokenizer},
            "data": {"paths": paths, "memmap_dtype": self.dtype, "drop_last": True, **data},
            "save_folder": str(self.folder),
            "load_path": str(self.checkpoint(after)) if after else None,
            "fast_forward_batches": fast_forward or None,
            "max_duration": self.steps,
            "stop_at": self.steps,
            "global_train_batch_size": batch,
            "device_train_batch_size": batch // ranks,
            "device_train_microbatch_size": micro,
        }

    def _stored_order(self, epoch, ranks):
        order = self.order(epoch)
        name = f"dataset-cache/global_indices_dataset_size{len(order)}_epoch{epoch}"
        path = self.folder / f"{name}_seed{self.seed}_v1.npy"
        if not self.is_core:
            order = order[: len(order) // ranks * ranks]
            path = self.folder / "train_data/global_indices.npy"
        path.parent.mkdir(exist_ok=True)
        order.tofile(path)
        return order

    def _save(self, step, config, ranks):
        epoch, seen, tokens = self.states[step]
        folder = self.checkpoint(step)
        state = {"global_step": step, "epoch": epoch, "world_size": ranks}
        state["global_train_tokens_seen"] = tokens
        if not self.is_core:
            folder.mkdir(exist_ok=True)
            state["global_train_examples_seen_this_epoch"] = seen
            (folder / "train.pt").write_bytes(archive(state))
            (folder / "config.yaml").write_text(yaml.safe_dump(config))
            self._log("train:1368", f"Unsharded checkpoint saved to {folder}")
            return
        state["data_loader"] = {
            "dataset_fingerprint_version": "v2.0",
            "dataset_fingerprint": self._fingerprint(),
            "tokens_processed": seen * self.length,
            "seed": self.seed,
        }
        (folder / "train").mkdir(parents=True, exist_ok=True)
        (folder / "train/rank0.pt").write_bytes(archive(state))
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "data_paths.txt").write_text("\n".join(map(str, self.paths)))
        self._log("train.trainer:970", f"Saving checkpoint for step {step} to '{folder}'...")
        self._log("train.trainer:990", "Checkpoint saved")

    def _fingerprint(self):
        text = f"class=NumpyFSLDatasetvocab_size={VOCABULARY},pad_token_id=0,eos_token_id={EOD},"
        text += f"dtype=<class 'numpy.{self.dtype}'>,max_target_sequence_length=None,"
        text += "bos_token_id=None,"
        text += "".join(f"path={path.name},size={path.stat().st_size}," for path in self.paths)
        return hashlib.sha256(text.encode()).hexdigest()

    def _log(self, place, message):
        self._time += timedelta(seconds=1)
        module = f"{'olmo_core' if self.is_core else 'olmo'}.{place}"
        self._lines.append(f"{self._time}.000\tnode0:0\t{module}\tINFO\t{message}\n")

    def _log_start(self, after, batch, ranks, fast_forward, seen):
        if self.is_core:
            self._log("nn.transformer.config:368", "Building transformer with 1 total params")
            self._log("train.train_module:141", f"Data parallel world size = {ranks}")
        else:
            self._log("train:139", "Building model...")
        if after and self.is_core:
            self._log("train.trainer:902", f"Loading checkpoint from '{self.checkpoint(after)}'...")
            where = f"batch {seen // batch}/{len(self.windows) // batch}"
            size = f"batch size of {batch * self.length:,} tokens"
            self._log(
                "data.data_loader:761", f"Data loader will resume from {where} based on {size}"
            )
            self._log("train.trainer:836", f"Will resume training from step {after:,}, epoch 1")
        elif after:
            self._log("train:352", f"Loading checkpoint from {self.checkpoint(after)}...")
            if fast_forward:
                self._log("train:394", f"Fast-forwarding data loader by {fast_forward:,} steps")
            self._log("train:405", f"Data loader will start at instance index {seen:,}")

    def _log_step(self, step, epoch):
        name = "train/CE loss" if self.is_core else "train/CrossEntropyLoss"
        loss = self.loss(step, self.batches[step])
        self._log("train:979", f"[step={step}/{self.steps},epoch={epoch}]\n    {name}={loss:.4f}")


def write_run(folder, trainer="olmo"):
    """Write a run whose loss follows its batches, and jumps at iteration 300, which holds junk."""
    from tokenizers import Tokenizer, decoders, models

    folder = Path(folder).absolute()
    length, batch = 128, 16
    paths = write_files(folder / "data", (400_000, 500_000, 300_000), longest=400)
    order = Simulation(folder / "run", paths, trainer, length).order(int(trainer == "olmo-core"))
    files = [np.fromfile(path, "uint16") for path in paths]
    places = [(t, n) for t in files for n in range(0, len(t) - length + 1, length)]
    for instance in order[299 * batch :][:5]:
        tokens, start = places[instance]
        tokens[start : start + length] = [700, 701] * (length // 2)
    for path, tokens in zip(paths, files, strict=True):
        tokens.tofile(path)

    words = {"<pad>": 0, "<|endoftext|>": EOD} | {f"Ġw{n}": n for n in range(2, VOCABULARY)}
    tokenizer = Tokenizer(models.BPE(words, []))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))

    counts = np.bincount(np.concatenate(files), minlength=VOCABULARY) + 1
    surprise = -np.log(counts / counts.sum())
    run = Simulation(folder / "run", paths, trainer, length, steps=500)
    run.tokenizer = str(folder / "tokenizer.json")

    def loss(step, windows):
        spike = 2 * math.exp((300 - step) / 4) if step >= 300 else 0
        return surprise[np.array(windows)[:, 1:]].mean() + 2 * math.exp(-step / 100) + spike

    run.loss = loss
    run.job(220, batch=batch, saves=(100, 200))
    run.job(500, after=200, batch=batch, ranks=4, saves=(280, 400, 500))
    return run


if __name__ == "__main__":
    print(f"batchlens {write_run(*sys.argv[1:]).folder}")
