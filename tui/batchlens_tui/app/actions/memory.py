"""Coming back to a run as it was left, and noting how it is left."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from batchlens.common.arrays import ints
from batchlens.common.escapes import as_command
from batchlens.config import settings
from batchlens.config.missing import known
from batchlens.errors import BatchlensError
from batchlens.run.address import Address, address_in, digest_of
from batchlens.run.identity import keys_of
from batchlens.run.portable import absolute_if_there, absolute_move
from batchlens.sources.arguments import Arguments
from batchlens.sources.checkpoints.layout import ITERATION_FOLDER
from batchlens.sources.inputs import Inputs
from batchlens.storage.urls import without_secrets
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.addresses import place_at
from batchlens_tui.app.model.memory import (
    LastTriage,
    Memory,
    Recalled,
    flags_to_add,
    keep,
    recall,
    with_flags,
)
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.state import TIMELINE, Start, State

_ANSWERS_KEPT = 50  # For each prompt.


def read_as_left(arguments: Arguments, start: Start, quickly: bool) -> tuple[Inputs, Recalled]:
    """Read the sources with the remembered flags. Whatever the command line says wins."""
    inputs = Inputs.read(arguments, quickly)
    memory = recall(keys_of(inputs))
    if start != Start() or _names_a_place(arguments):
        memory = replace(memory, address=None, line=None, on_timeline=False)
    added = flags_to_add(inputs, memory)
    # Which job is which cannot be told from the beginning of a log.
    needs_jobs = bool(memory.line or (memory.address and memory.address.job > 1))
    if added.values or (needs_jobs and inputs.log and not inputs.log.complete):
        inputs = Inputs.read(with_flags(arguments, added), quickly and not needs_jobs)
    return inputs, Recalled(
        arguments.sources, inputs.arguments.words, memory, Arguments(flags=added).words
    )


def _names_a_place(arguments: Arguments) -> bool:
    names = (os.path.basename(word.rstrip("/")) for word in arguments.sources)
    names_a_checkpoint = any(map(ITERATION_FOLDER.fullmatch, names))
    return names_a_checkpoint or settings.JOB.name in arguments.flags.values


def line_as_left(inputs: Inputs, recalled: Recalled) -> int | None:
    line = recalled.memory.line
    if inputs.log and line and 0 < line <= len(inputs.log.jobs):
        return line
    return None


def place_as_left(workspace: Workspace, recalled: Recalled) -> Place | None:
    """Return None if the run has no such place now."""
    address = recalled.memory.address
    if not address:
        return None
    with suppress(BatchlensError):
        place = place_at(workspace, address)
        if recalled.memory.digest and known(place.view.stream.dataset_or_missing):
            tokens = place.view.stream.read(place.samples(ints([place.row]))).tokens
            recalled.has_changed = digest_of([tokens]) != recalled.memory.digest
        return place
    return None


def welcome_back(context: Context, recalled: Recalled) -> None:
    state, memory = context.state, recalled.memory
    state.recalled = recalled
    for label, answers in memory.history.items():
        state.history[label] = list(dict.fromkeys([*answers, *state.history.get(label, ())]))
    if memory.on_timeline and memory.address and context.workspace.timeline.whole:
        with state.together():
            state.tab = TIMELINE
            if not state.place:
                state.cursor = memory.address.iteration
    remarks = []
    if recalled.has_changed:
        remarks.append("This window is no longer the same as when you left it.")
    if recalled.flags:
        remarks.append(f"Remembered from last time: {as_command(recalled.flags)} · o changes it")
    if remarks:
        context.say(" ".join(remarks), "warn")


def save_soon(context: Context) -> None:
    """Called every few seconds, so that a kill loses little."""
    state = context.state
    memory = _memory_of(state)
    if memory and state.workspace and memory != state.saved:
        state.saved = memory
        work = partial(_save, state.workspace.run.inputs, memory)
        context.filler.submit("memory", work, lambda _: None, lambda _: None)


def save_now(state: State) -> None:
    memory = _memory_of(state)
    if memory and state.workspace:
        _save(state.workspace.run.inputs, memory)


def _save(inputs: Inputs, memory: Memory) -> None:
    path_map = []
    for word in memory.path_map:
        path_map += ["=".join(absolute_move(move)) for move in settings.PATH_MAP.read([word])]
    tokenizer = memory.tokenizer and absolute_if_there(memory.tokenizer)
    keep(keys_of(inputs), replace(memory, path_map=tuple(path_map), tokenizer=tokenizer))


def _memory_of(state: State) -> Memory | None:
    """This reads no file. Of two runs side by side, only the first is remembered."""
    workspace, recalled = state.workspace, state.recalled
    if not (workspace and recalled) or state.arguments.sources != recalled.sources:
        return None
    if state.other and state.arguments.words != recalled.words:
        return None
    address, digest = _whereabouts(state, workspace)
    history = {}
    for label, answers in state.history.items():
        history[label] = list(filter(_has_no_secret, answers[-_ANSWERS_KEPT:]))
    tokenizers = _words(state, settings.TOKENIZER.name)
    return Memory(
        address=address or recalled.memory.address,
        digest=digest,
        line=workspace.run.last_job,
        on_timeline=state.tab == TIMELINE,
        path_map=_words(state, settings.PATH_MAP.name),
        tokenizer=tokenizers[0] if tokenizers else None,
        history=history,
        triage=_last_triage(state, workspace) or recalled.memory.triage,
    )


def _whereabouts(state: State, workspace: Workspace) -> tuple[Address | None, str | None]:
    run, place, frame = workspace.run, state.place, state.frame
    is_in_the_run = place is not None and place.view.run is run
    moved_on = state.tab == TIMELINE and not (place and place.iteration == state.cursor)
    if state.cursor and (moved_on or not is_in_the_run):
        return address_in(run.segment_at(state.cursor), "train", state.cursor, None), None
    if not (place and is_in_the_run):
        return None, None
    view = place.view
    if not (frame and frame.request.place == place):  # It is still being read.
        sample = place.row if place.iteration is None else None
        return address_in(view.segment, view.stream.name, place.iteration, sample), None
    address = address_in(view.segment, view.stream.name, place.iteration, frame.sample)
    if frame.layout and view.stream.window_length:
        return address, digest_of([frame.layout.shown.window.tokens])
    return address, None


def _last_triage(state: State, workspace: Workspace) -> LastTriage | None:
    found = state.suspects
    if not found or found.view.run is not workspace.run:
        return None
    scope = found.incident.iterations
    if scope and not found.is_report_due:  # It only sorted a batch.
        return None
    rank = scope.dp_rank if scope else None
    return LastTriage(found.incident.stream, *found.span, not scope, rank, workspace.run.last_job)


def _words(state: State, name: str) -> tuple[str, ...]:
    return tuple(filter(_has_no_secret, state.arguments.flags.words_of(name)))


def _has_no_secret(text: str) -> bool:
    return without_secrets(text) == text
