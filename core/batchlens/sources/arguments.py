"""A command line, split into sources, the run's flags and the command's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from batchlens.common.phrases import counted, listed
from batchlens.common.progress import note
from batchlens.config import settings
from batchlens.config.config import FLAGS, Config, Setting, SettingValue, as_flag
from batchlens.errors import SettingError
from batchlens.sources import flags
from batchlens.sources.detect import is_source
from batchlens.sources.source_config import SourceConfig
from batchlens.storage.urls import without_secrets
from batchlens.trainers import TRAINERS
from batchlens.trainers.registry import UNIVERSAL

_IDENTIFYING = {name for kind in TRAINERS for name in kind.evidence.identifying_flags}
_ACCEPTED_FOR_ANY_TRAINER = {setting.name for setting in UNIVERSAL}


@dataclass(frozen=True)
class Arguments:
    """A command line, parsed. Its sources have not been read yet."""

    sources: tuple[str, ...] = ()
    flags: SourceConfig = field(default_factory=SourceConfig)
    options: Config = field(default_factory=Config)
    """The values of the command's own flags."""

    @property
    def words(self) -> list[str]:
        """The sources and the flags that matter, as they could be typed again."""
        words = list(self.sources)
        for name, given in self.flags.values.items():
            if given.words:
                words += [as_flag(name), *(() if given.words == ("true",) else given.words)]
        return words

    def without_job(self) -> "Arguments":
        values = dict(self.flags.values)
        values.pop(settings.JOB.name, None)
        return replace(self, flags=replace(self.flags, values=values))


def parse_arguments(
    words: Sequence[str], options: Sequence[Setting[Any]] = (), names_a_run: bool = True
) -> Arguments:
    """Parse a command line. Without `names_a_run`, any flag but the `options` is refused."""
    by_name = {name: option for option in options for name in (option.name, *option.aliases)}
    for trainer in TRAINERS:
        words = list(chain.from_iterable(map(trainer.spelled_as_flags, words)))
    line = flags.split_flags(words, by_name, is_source)
    source = SourceConfig()
    ignored = []
    chosen: dict[Setting[Any], SettingValue] = {}
    for flag in line.flags:
        ours = flag.name in _ACCEPTED_FOR_ANY_TRAINER or flag.of_launcher
        if not ours and (flag.name not in by_name or flag.name in _IDENTIFYING):
            source.flags_seen.add(flag.name)
        option = by_name.get(flag.name)
        if option:
            value = option.read(flag.words)
            given = tuple(flag.words)
            if option.kind.repeats and option in chosen:
                value, given = chosen[option].value + value, chosen[option].words + given
            chosen[option] = SettingValue(value, given, FLAGS)
        elif not names_a_run:
            raise SettingError(f"This command has no {flag.typed}. Its --help lists its flags")
        elif flags.matters(flag.name):
            values = flags.words_of(flag)
            if flag.name == settings.PATH_MAP.name and flag.name in source.values:
                values = [*source.values[flag.name].words, *values]  # It may be given many times.
            source.set(flag.name, values, FLAGS)
        elif flag.of_launcher:
            ignored.append(flag.typed)
        else:
            meant = flags.near_miss(flag.name, by_name)
            if meant:
                raise SettingError(
                    f"{as_flag(flag.name)} is not a flag: did you mean {as_flag(meant)}?"
                )
            if not flags.is_unrecognised(flag.name):
                ignored.append(flag.typed)
    if ignored:
        count = counted(len(ignored), "flag")
        note(f"Ignored {count} that cannot change the data: {listed(ignored, 3)}")
    return Arguments(tuple(map(without_secrets, line.loose)), source, Config(chosen))
