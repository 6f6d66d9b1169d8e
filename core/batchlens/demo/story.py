"""The demo run's arguments, and what goes wrong in it."""

from batchlens.demo.texts import CODE, COMMENTS, DOCS

TOKENIZER = "tokenizer.json"
WEIGHTS = {DOCS: "0.3125", CODE: "0.5625", COMMENTS: "0.125"}
"""Sixteenths are exact in binary, so x86 and ARM blend them in the same order."""
SEQ_LENGTH = 512
EVAL_INTERVAL, SAVE_INTERVAL = 15, 25
LEARNING_RATE = 0.1

JUNK_FROM = 88
"""The first of the iterations that read junk."""
JUNK_CORPUS = CODE
"""It is read for less than an epoch, so the junk comes once."""
KILLED_AFTER = 131
"""The first job's last iteration. The second job resumes from the checkpoint before it."""
FAULTY_ITERATIONS = range(162, 165)
"""Their data is ordinary, but the second job's learning rate is too high."""
FAULTY_LEARNING_RATE = 60 * LEARNING_RATE
STOPPED_AFTER = 172
"""The second job's last iteration. The third job rolls its fault back."""

ARGUMENTS: dict[str, object] = {
    "data_parallel_size": 4,
    "data_path": [word for name, weight in WEIGHTS.items() for word in (weight, name)],
    "dataloader_type": "single",
    "eval_interval": EVAL_INTERVAL,
    "eval_iters": 1,
    "global_batch_size": 32,
    "micro_batch_size": 2,
    "rampup_batch_size": ["8", "8", "480"],
    "seed": 42,
    "seq_length": SEQ_LENGTH,
    "split": "92,5,3",
    "tokenizer_name_or_path": TOKENIZER,
    "tokenizer_type": "PretrainedFromHF",
    "train_samples": 5704,
    "train_weighted_split_paths": None,
}
"""Those that decide what the run reads."""
