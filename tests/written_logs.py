"""A small run's log, written line by line. Each iteration reads 8 samples, on 4 ranks."""

from pathlib import Path

LOG = Path("train.log")
FATAL = "AssertionError: Rank 2: found NaN in local forward loss calculation. Device: 2\n"
SETTINGS = {
    "data_parallel_size": 4,
    "data_path": ["0.75", "corpora/web", "0.25", "corpora/code"],
    "dataloader_type": "single",
    "eval_interval": 100,
    "eval_iters": 1,
    "global_batch_size": 8,
    "log_interval": 1,
    "micro_batch_size": 2,
    "pipeline_model_parallel_size": 1,
    "seed": 42,
    "seq_length": 32,
    "split": "8,1,1",
    "tensor_model_parallel_size": 1,
    "train_iters": 1000,
    "train_weighted_split_paths": None,
    "world_size": 4,
}
OTHER_WEIGHTS = ["0.4", "corpora/web", "0.6", "corpora/code"]


def job(resumed_after=0, **changes):
    settings = (f"  {name} {'.' * 20} {value}\n" for name, value in (SETTINGS | changes).items())
    loaded = f"  successfully loaded checkpoint from checkpoints at iteration {resumed_after}\n"
    return (
        f"{'-' * 24} arguments {'-' * 24}\n{''.join(settings)}"
        f"{'-' * 21} end of arguments {'-' * 21}\n{loaded if resumed_after else ''}"
    )


def lines(first, last, losses=None, planned=1000):
    """The loss stays near 2, but for `losses`. At iteration 300 the validation loss is 2.3."""
    text = []
    for i in range(first, last + 1):
        loss = (losses or {}).get(i, 2 + i * 7 % 10 / 1000)
        text.append(
            f" iteration {i:8}/{planned:8} | consumed samples: {8 * i:12} | "
            f"global batch size:     8 | lm loss: {loss:.6E} | grad norm: 0.500 |\n"
        )
        if i % 100 == 0:
            valid = 2 + i % 1000 / 1000
            text.append(f"validation loss at iteration {i} | lm loss value: {valid:.6E} | \n")
    return "".join(text)


def append(*parts):
    with LOG.open("a") as file:
        file.writelines(parts)
    return LOG
