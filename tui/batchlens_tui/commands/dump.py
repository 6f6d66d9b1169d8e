import os
import sys
from dataclasses import replace
from pathlib import Path

from batchlens.common.phrases import counted, listed
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import PATH, SWITCH, choice, whole, wholes
from batchlens.config.missing import known, need
from batchlens.errors import RangeError, SettingError
from batchlens.run.export import FORMATS, Export, format_of
from batchlens.run.run import Run
from batchlens.run.selection import Selection, select_samples
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

FORMAT = Setting("format", choice(*FORMATS), "default: from the output file's name, else text")
OUTPUT_FILE = Setting("output_file", PATH, "write here (default: standard output)")
DOCUMENTS = Setting(
    "document_range", wholes("A", "B"), "a corpus's documents A to B, with B left out"
)
PRINT_TEXT = Setting("print_text", SWITCH, "print ID and text, like sample_idxs_to_text.py")
PRINT_TOKENS = Setting("print_tokens", SWITCH, "print ID and token ids, like that script")
ALL_TOKENS = Setting("all_tokens", SWITCH, "with --print-tokens, print every token id")
START_STEP = Setting("start_iteration", whole(), "Pythia's batch_viewer.py: first step, from 0")
END_STEP = Setting("end_iteration", whole(), "batch_viewer.py: last step, included")
SAVE_PATH = Setting("save_path", PATH, "batch_viewer.py: the folder for indicies.npy")
LOAD_PATH = Setting("load_path", PATH, "batch_viewer.py: the corpus")
JSON = Setting("json", SWITCH, "the same as --format jsonl")
MASKS = Setting("masks", SWITCH, "add the loss mask and the position ids to JSON Lines")
FORCE = Setting("force", SWITCH, "replace the output if it exists")
_PYTHIA_LAST_STEP = 143_000


def run(arguments: Arguments) -> int:
    options = arguments.options
    corpus = options[LOAD_PATH]
    if corpus:
        arguments = replace(arguments, sources=(*arguments.sources, corpus))
    opened = shared.open_run(arguments)
    selections = [shared.of_rank_asked(each, options) for each in _select(opened, options)]
    export = Export(selections, with_masks=bool(options[MASKS]))
    path = options[OUTPUT_FILE]
    form = options[FORMAT] or ("jsonl" if options[JSON] else None)
    if _as_batch_viewer(options) and not (path or form):
        folder = Path(os.path.expanduser(options[SAVE_PATH] or "token_indicies"))
        folder.mkdir(parents=True, exist_ok=True)
        path = str(folder / "indicies.npy")
    if options[MASKS] and not (form or path):
        form = "jsonl"
    form = form or format_of(path or "")
    if options[MASKS] and form != "jsonl":
        raise SettingError("--masks is for JSON Lines: give --format jsonl, or a .jsonl file")
    numbered = form == "text" and bool(options[PRINT_TEXT] or options[PRINT_TOKENS])
    if form in ("text", "jsonl") and not numbered:
        problem = selections[0].segment.run.text.problem
        if problem:
            terminal.print_err(problem, "yellow")
    if opened.inputs.published:
        terminal.print_err(opened.inputs.published.remark)
    for selection in selections:
        _remark_on(selection)

    if numbered:
        text, tokens, all_tokens = (
            bool(options[o]) for o in (PRINT_TEXT, PRINT_TOKENS, ALL_TOKENS)
        )
        lines = export.numbered_lines(text, tokens, all_tokens)
        if path:
            export.save(path, lines, bool(options[FORCE]))
        else:
            terminal.write_corpus_text(lines)
    elif path:
        export.write(path, form, bool(options[FORCE]))
        terminal.print_err(f"Wrote {counted(export.count, 'window')} to {path}")
    elif form == "indexed" or (form == "npy" and sys.stdout.isatty()):
        raise SettingError(f"--format {form} needs --output-file")
    elif form == "npy":
        sys.stdout.buffer.writelines(export.npy())
    elif form == "jsonl":
        terminal.write_corpus_text(export.jsonl(ascii_only=sys.stdout.isatty()))
    else:
        terminal.write_corpus_text(export.text())
    return 0


def _as_batch_viewer(options: Config) -> bool:
    return any(option in options for option in (START_STEP, END_STEP, SAVE_PATH))


def _select(run: Run, options: Config) -> list[Selection]:
    for own in (DOCUMENTS, START_STEP, END_STEP):
        shared.at_most_one(options, own, *shared.EXTENTS)
    documents = options[DOCUMENTS]
    if documents:
        return [_documents(run, range(*documents))]
    asked = shared.selections_asked(run, options)
    if asked:
        return asked
    if _as_batch_viewer(options):
        return [_steps(run, options[START_STEP] or 0, options[END_STEP])]
    if run.plan.is_training_run:
        raise shared.no_range()
    return [select_samples(run.segment, "train", range(run.segment.stream().dataset.length))]


def _documents(run: Run, documents: range) -> Selection:
    if run.config.token_format:
        raise SettingError(
            "--document-range needs an index, and this run reads bare tokens. Ask by iteration or "
            "by sample id"
        )
    if len(run.prefixes) != 1:
        raise SettingError(
            f"--document-range needs one corpus, but there are {len(run.prefixes)}. "
            f"Name just one as the source: {listed(run.prefixes, 3)}"
        )
    plain = run.documents_of(run.prefixes[0]).segment
    count = plain.stream().dataset.length
    if not documents.start <= documents.stop <= count:
        raise RangeError(
            f"--document-range {documents.start} {documents.stop} is reversed or past the end: "
            f"{run.prefixes[0]} has {count} documents, 0 to {count - 1}"
        )
    return select_samples(plain, "train", documents)


def _steps(run: Run, first: int, last: int | None) -> Selection:
    """Pythia's steps count from 0, and a range that runs past the end is clipped."""
    last = _PYTHIA_LAST_STEP if last is None else last
    size = need(run.plan.global_batch_size)
    length = run.segment.stream().dataset.length
    if first > last or first * size >= length:
        raise RangeError(
            f"Steps {first} to {last} are reversed or past the end: steps run from 0 to "
            f"{(length - 1) // size}"
        )
    return select_samples(run.segment, "train", range(first * size, min((last + 1) * size, length)))


def _remark_on(selection: Selection) -> None:
    if not selection.iterations:
        return
    stream = selection.stream
    stretches = stream.iteration_ranges(*selection.iterations)
    skipped: list[int] = []
    for stretch in stretches:
        if stretch.thrown_away:
            skipped += range(stretch.first, stretch.last + 1)
    if skipped:
        terminal.print_err(
            f"The trainer skipped iteration {listed(skipped)}, so the model saw nothing there"
        )
    evaluation = known(stream.plan.evaluation)
    if stream.name != "valid" or not (evaluation and evaluation.closes_the_run):
        return
    last = selection.segment.stream().schedule.last
    if stretches[-1].last == stream.schedule.last == last and not selection.segment.next_change:
        terminal.print_err(
            "This includes the windows of the closing evaluation, which follows the last iteration"
        )


COMMAND = Command(
    run,
    "write out what some iterations read, as text or token ids",
    "Write out what some iterations read: one window of tokens for each sample. The output is "
    "text, JSON Lines, a numpy array or a preshuffled corpus.",
    "batchlens dump train.log --iteration 7010\n"
    "batchlens dump train.log --range 7001 7010 --output-file spike.jsonl",
    (
        *shared.RANGES,
        *shared.RANKS,
        DOCUMENTS,
        FORMAT,
        OUTPUT_FILE,
        JSON,
        MASKS,
        FORCE,
        PRINT_TEXT,
        PRINT_TOKENS,
        ALL_TOKENS,
        START_STEP,
        END_STEP,
        SAVE_PATH,
        LOAD_PATH,
    ),
)
