"""The filter that takes the loss from a window that repeats itself. It removes no window."""

from dataclasses import dataclass

from batchlens.common.arrays import Array, longest_run


@dataclass(frozen=True)
class InstanceFilter:
    min_period: int
    max_period: int
    max_count: int

    def __call__(self, tokens: Array) -> bool:
        """Return whether some tokens come `max_count` times in a row."""
        for period in range(max(1, self.min_period), min(self.max_period, len(tokens) // 3) + 1):
            repeats = tokens[period:] == tokens[:-period]
            needed = max(1, period * (self.max_count - 1))
            if repeats.sum() >= needed and len(longest_run(repeats)) >= needed:
                return True
        return False
