"""What the trainer gives the model beside a window's tokens: a loss mask, positions and attention.

Position p has token p as its input, and token p + 1 as its target. Only inputs are compared with
the EOD, so an EOD still belongs to the document that it ends.
"""

from dataclasses import dataclass

import numpy as np

from batchlens.common.arrays import Bools, Ints, ints
from batchlens.config import settings
from batchlens.run.segment import Segment
from batchlens.run.window import Window


@dataclass(frozen=True)
class Masks:
    loss: Bools
    """For each position, whether its target counts in the loss."""
    position_ids: Ints
    attention_cuts: Ints
    """The positions, besides 0, from which attention does not look further back."""


@dataclass(frozen=True)
class MaskRules:
    masks_eod_loss: bool = False
    resets_positions: bool = False
    resets_attention: bool = False
    cuts_at_documents: bool = False
    """Whether positions and attention restart where a document does, with or without an EOD."""
    eod_id: int | None = None
    replaced_pad_id: int | None = None

    @staticmethod
    def of(segment: Segment, iteration: int | None) -> "MaskRules":
        """A restart may change these and keep the order, so the iteration's own job decides."""
        config, text = segment.config, segment.run.text
        if iteration is not None:
            config = segment.history.job_at(iteration).plan.config
        builds_no_mask = config.known(settings.NO_ATTENTION_MASK)
        return MaskRules(
            masks_eod_loss=bool(config.known(settings.EOD_MASK_LOSS)),
            resets_positions=bool(config.known(settings.RESET_POSITIONS)),
            resets_attention=bool(config.known(settings.RESET_ATTENTION)) and not builds_no_mask,
            cuts_at_documents=bool(config.known(settings.DOCUMENT_MASKING)),
            eod_id=text.eod_id,
            replaced_pad_id=text.replaced_pad_id,
        )

    @property
    def lacks_eod(self) -> bool:
        resets = (self.resets_positions or self.resets_attention) and not self.cuts_at_documents
        return self.eod_id is None and (self.masks_eod_loss or resets)

    def without_loss(self, window: Window) -> Bools:
        """Return, for each token, whether predicting it counts for nothing."""
        masked = window.without_loss(self.eod_id if self.masks_eod_loss else None)
        if self.replaced_pad_id is not None:
            masked[1:] |= window.tokens[1:] == self.replaced_pad_id
        return masked

    def masks(self, window: Window, seq_length: int | None) -> Masks:
        """A position that has no target has no loss."""
        positions = min(seq_length or len(window.tokens) - 1, len(window.tokens))
        loss = np.append(~self.without_loss(window)[1:], False)[:positions]
        restarts = self._restarts(window, positions)
        starts = np.zeros(positions, np.int64)
        if self.resets_positions or self.cuts_at_documents:
            starts[restarts] = restarts
        position_ids = np.arange(positions) - np.maximum.accumulate(starts)
        if self.resets_attention or self.cuts_at_documents:
            return Masks(loss, position_ids, restarts)
        return Masks(loss, position_ids, ints())

    def _restarts(self, window: Window, positions: int) -> Ints:
        if self.cuts_at_documents:
            places = np.unique(np.cumsum([span.length for span in window.documents]))
        elif self.eod_id is None:
            places = ints()
        else:
            places = np.flatnonzero(window.tokens == self.eod_id) + 1
        return ints(places[(places > 0) & (places < positions)])
