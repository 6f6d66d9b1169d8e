from collections.abc import Iterator
from dataclasses import replace

from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, text, whole
from batchlens.errors import DataError, RangeError, SettingError
from batchlens.marks.hand_over import hand_over
from batchlens.marks.mark import Mark
from batchlens.marks.places import (
    CheckedMark,
    check_marks,
    mark_document,
    mark_iteration,
    mark_window,
)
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
SUSPECTS = Setting("suspects", SWITCH, "mark what stands out in triage of --range or the spike")
NOTE = Setting("note", text("TEXT"), "the note of the new mark")
REMOVE = Setting("remove", text("ID"), "delete the mark with this id")
MARKDOWN = Setting("markdown", SWITCH, "print them for a colleague, with a command for each")
_PLACES = (shared.ITERATION, shared.SAMPLE, shared.CORPUS, DOCUMENT)
_OF_A_NEW_MARK = (*_PLACES, SUSPECTS, shared.ITERATIONS, shared.STREAM, NOTE)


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
    if options[SUSPECTS]:
        added = store.add_new(_marks_of_suspects(opened, options))
        say(wording.added(added))
    elif options[ADD]:
        mark = _new_mark(opened, options)
        store.add(mark)
        place = wording.place_of(mark, wording.names_in(opened))
        say(f"Marked {place}. Its id is {mark.id}")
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
    if shared.ITERATIONS in options:
        raise SettingError("A range cannot be marked. To mark its suspects, give --suspects too")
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


def _marks_of_suspects(run: Run, options: Config) -> Iterator[Mark]:
    # These are slow to import, and only this flag needs them.
    from batchlens.analysis.triage import Scope, default_scope, triage_range
    from batchlens.analysis.triage.lost_trouble import lost_trouble
    from batchlens.marks.suspects import marks_of_suspects
    from batchlens_tui.reports.triage import lost_advice

    for option in (shared.SAMPLE, shared.CORPUS, DOCUMENT):
        shared.at_most_one(options, SUSPECTS, option)
    iterations = shared.iterations_asked(options)
    scope: Scope | None
    if iterations:
        run = run.for_iterations(*iterations)
        scope = Scope(*iterations, stream=shared.stream_name(run, options))
    else:
        scope = default_scope(run)
    if not scope:
        raise SettingError("No log shows a spike. Say where to look: --iteration-range A B")
    suspects = triage_range(run, scope).odd
    if not suspects:
        terminal.print_err(f"No window stands out in iterations {scope.first} to {scope.last}")
    if not suspects and iterations and run.log:
        for lost in lost_trouble(run.log, scope):
            terminal.print_err(lost_advice(lost))
    for mark in marks_of_suspects(scope.line_in(run), scope.stream, suspects):
        yield replace(mark, note=options[NOTE] or mark.note)


def _show(run: Run, marks: list[Mark], problems: list[str], options: Config) -> None:
    checked = check_marks(run, marks)
    if options[shared.JSON]:
        entries = [handed.as_dict() for handed in hand_over(run, checked)]
        terminal.print_json({"marks": entries, "problems": problems})
    elif options[MARKDOWN]:
        terminal.write_corpus_text([wording.markdown(run, hand_over(run, checked))])
    elif checked:
        _show_table(run, checked)
    elif not problems:
        terminal.print_out("This run has no marks. Press m in the app, or give --add")
        if run.log and run.log.jobs[0].resumed_after:
            terminal.print_out("To see marks made with its earlier logs, name those too")


def _show_table(run: Run, marks: list[CheckedMark]) -> None:
    terminal.print_table(wording.rows(marks, wording.names_in(run)), right=(2, 3))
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
    "batchlens marks train.log --add --suspects --range 78 90\n"
    "batchlens marks train.log --markdown",
    (ADD, *_OF_A_NEW_MARK, REMOVE, shared.JSON, MARKDOWN),
)
