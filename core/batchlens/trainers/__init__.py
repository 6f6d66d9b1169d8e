"""Each trainer has one file or folder. To add one, write that and list it here."""

from batchlens.trainers.base import Trainer
from batchlens.trainers.bigscience import BigScience
from batchlens.trainers.bridge import Bridge
from batchlens.trainers.megatron import Megatron
from batchlens.trainers.megatron_legacy import MegatronLegacy
from batchlens.trainers.nemo import NeMo
from batchlens.trainers.neox import NeoX
from batchlens.trainers.olmo.trainers import Olmo, OlmoCore
from batchlens.trainers.preshuffled import Preshuffled

# A log is tried against these from last to first, because the first ones accept the most.
TRAINERS: tuple[type[Trainer], ...] = (
    MegatronLegacy,
    BigScience,
    Megatron,
    NeoX,
    Preshuffled,
    Bridge,
    NeMo,
    Olmo,
    OlmoCore,
)
