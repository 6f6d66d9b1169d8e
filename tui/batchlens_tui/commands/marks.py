from batchlens.common.progress import report
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, text, whole
from batchlens.errors import DataError, RangeError, SettingError
from batchlens.marks.hand_over import hand_over
from batchlens.marks.mark import Mark
from batchlens.marks.places import CheckedMark, check, mark_document, mark_iteration, mark_window
from batchlens.marks.store import MarkStore
from batchlens.run.address import address_in, is_in_its_batch
from batchlens.run.corpus_names import corpus_named
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import marks as wording

ADD = Setting("add", SWITCH, "mark an iteration, a sample or a document")
DOCUMENT = Setting("document", whole(), "one document's number, counted from 0")
NOTE = Setting("note", text("TEXT"), "the note of the new mark")
REMOVE = Setting("remove", text("ID"), "delete the mark with this id")
MARKDOWN = Setting("markdown", SWITCH, "print them for a colleague, with a command for each")
_OF_A_NEW_MARK = (shared.ITERATION, shared.SAMPLE, shared.STREAM, shared.CORPUS, DOCUMENT, NOTE)


def run(arguments: Arguments) -> int:
    options = arguments.options
    shared.at_most_one(options, ADD, REMOVE)
    shared.at_most_one(options, shared.JSON, MARKDOWN)
    for option in _OF_A_NEW_MARK:
        if option in options and not options[ADD]:
            raise SettingError(f"{option.flag} belongs to a new mark: give --add too")
    if not arguments.words:
        raise SettingError("Name the run: its log, folder, script, checkpoint or corpus")
    opened = Run(Inputs.read(arguments))
    store = MarkStore(opened)
    as_list = options[shared.JSON] or options[MARKDOWN]
    say = terminal.print_err if as_list else terminal.print_out
    if options[ADD]:
        mark = _new_mark(opened, options)
        store.add(mark)
        say(f"Marked {wording.place_of(mark)}. Its id is {mark.id}")
    elif REMOVE in options:
        store.remove(options.require(REMOVE))
        say(f"Removed mark {options[REMOVE]}")

    listing = store.read()
    if options[ADD] or REMOVE in options:
        for problem in listing.problems:
            terminal.warn(problem)
        if as_list:
            _show(opened, listing.marks, listing.problems, options)
        return 0
    _show(opened, listing.marks, listing.problems, options)
    for problem in listing.problems:
        terminal.complain(DataError(f"{problem}. The file is left as it is"))
    return 2 if listing.problems else 0


def _new_mark(run: Run, options: Config) -> Mark:
    note = options[NOTE] or ""
    iteration, sample = options[shared.ITERATION], options[shared.SAMPLE]
    if DOCUMENT in options:
        shared.at_most_one(options, DOCUMENT, shared.ITERATION, shared.SAMPLE, shared.STREAM)
        prefix = corpus_named(run, options[shared.CORPUS])
        return mark_document(run, prefix, options.require(DOCUMENT), note)
    if shared.CORPUS in options or (iteration is None and sample is None):
        raise SettingError(
            "Say what to mark: --iteration N, --sample N, or --corpus NAME with --document N"
        )
    name = shared.stream_name(run, options)
    segment = run.segment
    if iteration is not None:
        segment = run.for_iterations(iteration, iteration).segment_at(iteration)
    address = address_in(segment, name, iteration, sample)
    if sample is None:
        return mark_iteration(run, address, note)
    if not is_in_its_batch(run, address):
        raise RangeError(f"Iteration {iteration:,} does not read sample {sample:,}")
    if iteration is None and segment.stream(name).known_schedule:
        readers = run.iterations(sample, name)
        if readers:
            address = address_in(segment, name, readers[0], sample)
    return mark_window(run, address, note)


def _show(run: Run, marks: list[Mark], problems: list[str], options: Config) -> None:
    checked = []
    for done, mark in enumerate(marks):
        report("Checking the marks", done, len(marks))
        checked.append(check(run, mark))
    if options[shared.JSON]:
        entries = [handed.as_dict() for handed in hand_over(run, checked)]
        terminal.print_json({"marks": entries, "problems": problems})
    elif options[MARKDOWN]:
        terminal.write_corpus_text([wording.markdown(run, hand_over(run, checked))])
    elif checked:
        _show_table(checked)
    elif not problems:
        terminal.print_out("This run has no marks. Press m in the app, or give --add")


def _show_table(marks: list[CheckedMark]) -> None:
    terminal.print_table(wording.rows(marks), right=(2, 3))
    for checked in marks:
        if checked.status != "same":
            terminal.print_out(f"{checked.mark.id}: {wording.doubt(checked)}", "yellow")


COMMAND = Command(
    run,
    "list, add or remove the marks of a run",
    "List the windows, documents and iterations that you marked in a run, with your notes. A mark "
    "says so if its tokens are no longer the same. Marks are kept under XDG_DATA_HOME, and never "
    "beside the data.",
    'batchlens marks train.log --add --sample 2166 --note "a stuck key"\n'
    "batchlens marks train.log --markdown",
    (ADD, *_OF_A_NEW_MARK, REMOVE, shared.JSON, MARKDOWN),
)
