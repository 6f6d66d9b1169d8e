"""The tags under which the trainers write what we read."""

import re
from enum import IntEnum
from typing import NamedTuple

from batchlens.sources.tensorboard.kernels import BEGINNING, ENDING, WHOLE


class Role(IntEnum):
    LOSS = 0
    GRADIENT = 1
    LEARNING_RATE = 2
    CONSUMED = 3
    CONSUMED_AS_STEP = 4
    """The step is the consumed samples after the iteration that was last written."""
    VALIDATION = 5
    ARGUMENT = 6
    STEP_SECONDS = 7


class Tag(NamedTuple):
    text: bytes
    role: Role
    lag: int = 0
    """The iteration less the step."""
    part: int = WHOLE


TEXT_ENDING = b"/text_summary"
VALIDATION_LOSS = re.compile(rb"(?!lm-loss-validation/).*|.*/lm loss validation")
"""The forks keep perplexities, test results and curves by samples in the same group."""

TAGS = (
    # Megatron-LM and Megatron-Bridge
    Tag(b"lm loss", Role.LOSS),
    Tag(b"grad-norm", Role.GRADIENT),
    Tag(b"learning-rate", Role.LEARNING_RATE),
    Tag(b"iteration-time", Role.STEP_SECONDS),
    Tag(b"lm loss vs samples", Role.CONSUMED_AS_STEP),
    Tag(b"lm loss validation", Role.VALIDATION),
    # BigScience's and Microsoft's forks
    Tag(b"lm-loss-training/lm loss", Role.LOSS),
    Tag(b"grad-norm/grad-norm", Role.GRADIENT),
    Tag(b"learning-rate/learning-rate", Role.LEARNING_RATE),
    Tag(b"iteration-time/iteration-time", Role.STEP_SECONDS),
    Tag(b"lm-loss-training/lm loss vs samples", Role.CONSUMED_AS_STEP),
    Tag(b"lm-loss-validation/", Role.VALIDATION, part=BEGINNING),
    # GPT-NeoX
    Tag(b"train/lm_loss", Role.LOSS),
    Tag(b"train/learning_rate", Role.LEARNING_RATE),
    Tag(b"runtime/iteration_time", Role.STEP_SECONDS),
    Tag(b"validation/lm_loss", Role.VALIDATION),
    # NeMo
    Tag(b"reduced_train_loss", Role.LOSS, lag=1),
    Tag(b"grad_norm", Role.GRADIENT, lag=1),
    Tag(b"lr", Role.LEARNING_RATE, lag=1),
    Tag(b"train_step_timing in s", Role.STEP_SECONDS, lag=1),
    Tag(b"consumed_samples", Role.CONSUMED, lag=1),
    Tag(b"val_loss", Role.VALIDATION, lag=1),
    Tag(TEXT_ENDING, Role.ARGUMENT, part=ENDING),
)
