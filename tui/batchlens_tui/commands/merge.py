from pathlib import Path

from batchlens.common.phrases import brief, byte_size, counted
from batchlens.common.ranks import PATIENCE, joined_ranks, launched
from batchlens.config.config import Setting
from batchlens.config.kinds import PATH, PATHS, SWITCH, choice, whole
from batchlens.corpus.merge import merge, prefixes_in
from batchlens.corpus.output import new_prefix_of
from batchlens.corpus.paths import prefix_of
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import FORCE, OUTPUT_PREFIX, Command

DATASETS = Setting("datasets", PATHS, "the corpora to join, in this order")
INPUT = Setting("input", PATH, "join every corpus in this folder, by name")
HOW = Setting(
    "merge", choice("serial", "distributed"), "use distributed under mpiexec, srun or torchrun"
)
MULTIMODAL = Setting("multimodal", SWITCH, "keep the sequence modes")
BACKEND = Setting(
    "torch_backend", choice("gloo", "mpi"), "the backend under torchrun (default: gloo)"
)
LOCAL_RANK = Setting("local_rank", whole(), "ignored; some launchers add it")
TIMEOUT = Setting("timeout", whole(1), f"seconds to wait for a rank (default: {PATIENCE})")


def run(arguments: Arguments) -> int:
    options = arguments.options
    named = [*(options[DATASETS] or ()), *arguments.sources]
    folder = options[INPUT]
    if bool(named) == bool(folder):
        raise SettingError("Name the corpora with either --datasets A B... or --input FOLDER")
    new_prefix = new_prefix_of(options.require(OUTPUT_PREFIX))
    distributed = options[HOW] == "distributed"
    _, count = launched()
    if not distributed and count > 1:
        raise SettingError(
            f"Started as one of {count} ranks, which would all write the same files: give --merge "
            "distributed"
        )

    patience = options[TIMEOUT] or PATIENCE
    backend = options[BACKEND] or "gloo"
    with joined_ranks(terminal.complain, patience, backend, distributed) as ranks:
        prefixes = ranks.by_leader(
            lambda: prefixes_in(Path(folder)) if folder else list(map(prefix_of, named))
        )
        merged = merge(prefixes, new_prefix, ranks, bool(options[FORCE]), bool(options[MULTIMODAL]))
    if ranks.leads:
        terminal.print_out(
            f"Merged {counted(merged.inputs, 'corpus', 'corpora')} into {new_prefix}: "
            f"{counted(merged.sequences, 'document')}, {brief(merged.tokens)} tokens, "
            f"{byte_size(merged.size)}"
        )
    return 0


COMMAND = Command(
    run,
    "join corpora, on one node or several",
    "Join corpora, or the shards of one, into the same bytes that the trainers' own tools write. "
    "The inputs are checked first, and the output appears only when it is complete.",
    "batchlens merge --input parts --output-prefix all\n"
    "mpiexec batchlens merge --input parts --output-prefix all --merge distributed",
    (DATASETS, INPUT, OUTPUT_PREFIX, HOW, FORCE, MULTIMODAL, BACKEND, LOCAL_RANK, TIMEOUT),
    usage="(--datasets A B... | --input FOLDER) --output-prefix NEW",
    reads_a_run=False,
)
