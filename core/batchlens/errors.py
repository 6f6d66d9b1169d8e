"""The failures that a user can cause. Each message names the file or flag, and the cause."""

IF_MOVED = "If the data has moved, give --path-map OLD=NEW"


class BatchlensError(Exception):
    """Base of every expected failure."""


class SettingError(BatchlensError):
    """A setting is malformed, contradicts another, or asks for something that is not modelled."""


class MissingSetting(SettingError):
    """The answer depends on a setting that no source gave."""


class TrainerStops(SettingError):
    """The trainer itself would stop here, so there is no order to reproduce."""

    def __str__(self) -> str:
        return f"The trainer would stop: {super().__str__()}"


class DataError(BatchlensError):
    """A file is missing, unreadable or damaged."""


class OutputExists(DataError):
    """A file is in the way of an output, and `--force` would replace it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}: give --force to replace it")
        self.what = what


class Damage(DataError):
    """Damage of a kind that `verify` has a code for."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class MissingCorpus(DataError):
    """A corpus's index is not where the run says."""

    def __init__(self, index: object) -> None:
        self.what = f"{index} does not exist"
        if "," in str(index):
            self.what += ". Commas do not join corpora: the trainer needs each path on its own"
        super().__init__(f"{self.what}. {IF_MOVED}")


class ServerError(DataError):
    """A server did not give what was asked for, so asking it for more is pointless."""


class NoSuchFile(ServerError):
    """A server says that it has no such file."""


class NoAnswer(ServerError):
    """A server cannot be reached, or is failing."""


class LargeFetch(BatchlensError):
    """Some work would fetch more than the user has allowed."""


class RangeError(BatchlensError):
    """An iteration, sample or document that the run does not have."""


class Cancelled(Exception):
    """Raised by an observer to end the work that reports to it."""


def file_error(error: OSError | ValueError) -> DataError:
    """Return our error for a file that could not be opened."""
    if isinstance(error, PermissionError):
        return Damage("unreadable", explain(error))
    return DataError(explain(error))


def explain(error: BaseException) -> str:
    """Return one line for a person, whatever was raised."""
    if isinstance(error, BatchlensError):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, MemoryError):
        return "Out of memory. Run this in a batch job, or on a smaller range."
    return f"Unexpected {type(error).__name__}: {error}"
