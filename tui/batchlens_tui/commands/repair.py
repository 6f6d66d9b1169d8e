from batchlens.config.config import Setting
from batchlens.config.kinds import PATHS, SWITCH
from batchlens.corpus.output import new_prefix_of
from batchlens.corpus.paths import prefix_of
from batchlens.corpus.repair import repair
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import FORCE, OUTPUT_PREFIX, Command

DATA_PATH = Setting("data_path", PATHS, "another way to name the corpus")
ONE_EACH = Setting(
    "one_document_per_sequence", SWITCH, "state that the corpus was not split into sentences"
)


def run(arguments: Arguments) -> int:
    options = arguments.options
    corpora = [*arguments.sources, *(options[DATA_PATH] or ())]
    if len(corpora) != 1:
        raise SettingError(
            f"repair takes one corpus, but you gave {len(corpora)}: "
            "batchlens repair CORPUS --output-prefix NEW"
        )
    new_prefix = new_prefix_of(options.require(OUTPUT_PREFIX))
    one_each = bool(options[ONE_EACH])
    force = bool(options[FORCE])
    mended = repair(prefix_of(corpora[0]), new_prefix, one_each, force)
    terminal.print_out("\n".join(mended) or "Nothing needed repair.")
    terminal.print_out(
        f"Wrote {new_prefix}.idx. The new .bin is a link to the original, so keep the original."
    )
    return 0


COMMAND = Command(
    run,
    "write a correct index for a damaged corpus",
    "Write a correct index under a new prefix, for a corpus whose offsets or document table are "
    "damaged. The original is not changed. If the right index cannot be known for certain, "
    "nothing is written.",
    "batchlens repair merged --output-prefix mended",
    (OUTPUT_PREFIX, ONE_EACH, FORCE, DATA_PATH),
    usage="CORPUS --output-prefix NEW",
    reads_a_run=False,
)
