"""Which stored id Megatron Core takes for padding, and so does not feed to the model."""

from batchlens.config.config import Config
from batchlens.config.settings import TOKENIZER_TYPE
from batchlens.text.loader import TokenizerRules
from batchlens.text.vocabulary import Vocabulary

_ALWAYS_PADDED = {"sentencepiecetokenizer", "gptsentencepiecetokenizer", "llama2tokenizer"}
_PADDED_ONCE_REWRITTEN = {"huggingfacetokenizer", "tiktokenizer"}


def may_replace_pad(config: Config, habits: TokenizerRules) -> bool:
    """Return whether the trainer asks this type of tokenizer for a pad id. Nothing is loaded."""
    kind = (config.known(TOKENIZER_TYPE) or "").lower()
    asked = kind in _ALWAYS_PADDED or (kind in _PADDED_ONCE_REWRITTEN and habits.rewritten(config))
    return habits.replaces_pad and asked


def replaced_pad_id(config: Config, habits: TokenizerRules, vocabulary: Vocabulary) -> int | None:
    """Return the id in whose place the trainer feeds 0, if there is one."""
    if not may_replace_pad(config, habits):
        return None
    shared = vocabulary.pad_id in {
        vocabulary.eod_id,
        vocabulary.bos_id,
        *vocabulary.other_special_ids,
    }
    if shared and habits.spares_shared_pad:
        return None
    return vocabulary.pad_id
