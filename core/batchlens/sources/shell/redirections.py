"""Pipes, redirections and here-documents: the text that a script would write to its files."""

import os
import re
from functools import partial

from tree_sitter import Node

from batchlens.sources.shell import branches, programs, scripts
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned, text_of
from batchlens.sources.shell.state import State
from batchlens.sources.shell.walker import Walker, nothing

_FEEDS_A_SHELL = re.compile(r"\b(sbatch|bash|sh|ssh)\b|#!")
_WRITES = re.compile(r"[1&]?(>>|>\|?)(?!&)")
_FILTERS = re.compile(r"(cat|sed|envsubst)\b")
_IN_PLACE = ("-i", "--in-")


def _printed(state: State, words: list[str], given: str | None) -> str:
    if words[:1] not in (["echo"], ["cat"], ["sed"], ["envsubst"], ["tee"]):
        return state.unknown("a command would have to be run")
    if given is None:
        given = state.unknown("the input of a command is not known")
    return programs.output(words, given, state)


def _write(walker: Walker, name: str, text: str, appends: bool = False) -> None:
    state = walker.state
    if not appends:
        starts = [""]
    elif state.files.is_written(name):
        starts = state.files.texts(name)
    else:  # The file on disk may be from before the run or from after it.
        starts = [state.unknown(f"the script adds to {name}")]
    state.step(sum(len(start) + len(text) for start in starts))
    state.files.write(name, [start + text for start in starts], walker.is_certain)


def edit_files(walker: Walker, words: list[str]) -> None:
    """Follow `cp`, `mv`, `tee` and `sed -i`."""
    state = walker.state
    names = [word for word in words[1:] if not word.startswith("-")]
    match words:
        case ["cp" | "mv", *_] if len(names) == 2:
            source, target = names
            if target.endswith("/") or os.path.isdir(state.files.located(target)):
                target = os.path.join(target, os.path.basename(source))
            _write(walker, target, programs.content(source, state))
        case ["tee", *_]:
            for name in names:
                _write(walker, name, _printed(state, words, walker.input), "-a" in words)
        case ["sed", *arguments] if any(word.startswith(_IN_PLACE) for word in arguments):
            arguments = [word for word in arguments if not word.startswith(_IN_PLACE)]
            _, edited = programs.sed_arguments(arguments)
            command = ["sed", *(word for word in arguments if word not in edited)]
            for name in edited:
                _write(walker, name, _printed(state, command, programs.content(name, state)))


def pipeline(walker: Walker, node: Node) -> Truth:
    return _redirected(walker, node, [])


def redirection(walker: Walker, node: Node) -> Truth:
    redirects = [child for child in node.children if child.type.endswith("_redirect")]
    for redirect in list(redirects):  # The grammar puts what follows `<<EOF` inside it.
        redirects += [child for child in redirect.children if child.type == "file_redirect"]
    truth = _redirected(walker, node.child_by_field_name("body"), redirects)
    if not (node.parent and node.parent.type == "pipeline"):
        walker.input = None
    return truth


def _pipe(walker: Walker, node: Node, redirects: list[Node]) -> None:
    *stages, last = [child for child in node.named_children if child.type != "comment"]
    for stage in stages:
        given = walker.input
        walker.last_words = []
        walker.apart(partial(walker.run, stage))
        if stage.type == "command":
            walker.input = _printed(walker.state, walker.last_words, given)
        elif stage.type != "redirected_statement":
            walker.input = _printed(walker.state, [], given)
    walker.apart(partial(_redirected, walker, last, redirects))
    walker.input = None


def _redirected(walker: Walker, body: Node | None, redirects: list[Node]) -> Truth:
    # The grammar gives a whole list or pipeline the redirections of its last command.
    if body and body.type == "list":
        return branches.and_or(walker, body, lambda last: _redirected(walker, last, redirects))
    if body and body.type == "pipeline":
        _pipe(walker, body, redirects)
        return None
    command = body if body and body.type == "command" else None
    given, targets, further = _ends(walker, command, redirects)
    listed = len(walker.commands)
    walker.last_words = []
    walker.input = given if command else None
    truth = walker.run(body) if body else True
    words = []
    if command:
        words = [*walker.last_words, *further]
        if len(walker.commands) > listed:
            walker.commands[listed] += further
    printed = _printed(walker.state, words, given)
    walker.input = printed
    for name, appends in targets:
        _write(walker, name, printed, appends)
    if redirects and _FEEDS_A_SHELL.search(text_of(redirects[0].parent or redirects[0])):
        _preview(walker, printed if words[:1] == ["echo"] else given or "")
    for redirect in redirects:
        for right in redirect.children_by_field_name("right"):
            walker.one_of(partial(walker.run, right), nothing)
            truth = None
    return truth


def _ends(
    walker: Walker, command: Node | None, redirects: list[Node]
) -> tuple[str | None, list[tuple[str, bool]], list[str]]:
    """Return the input, each file written with whether it is added to, and further arguments."""
    given = walker.input
    targets = []
    further = []
    for redirect in redirects:
        # The grammar takes the arguments after `> file` for further destinations.
        name, *rest = walker.words(*redirect.children_by_field_name("destination")) or [""]
        further += rest
        writes = _WRITES.match(text_of(redirect))
        if redirect.type == "heredoc_redirect":
            given = _here_document(walker, redirect)
        elif writes:
            targets.append((name, writes[1] == ">>"))
        elif text_of(redirect).startswith("<") and name:
            walker.state.files.include(name)
            given = None
            if command and _FILTERS.match(spanned([command])):
                given = programs.content(name, walker.state)
    return given, targets, further


def _preview(walker: Walker, text: str) -> None:
    """Follow a text that a shell may be given."""
    if scripts.HOLDS_A_COMMAND.search(text):
        first = len(walker.commands)
        scripts.in_child(walker, partial(walker.walk_string, text))
        walker.previewed[text] = range(first, len(walker.commands))


def _here_document(walker: Walker, redirect: Node) -> str:
    parts = {child.type: text_of(child) for child in redirect.children}
    text = parts.get("heredoc_body", "")
    if "<<-" in parts:
        text = re.sub(r"(?m)^\t+", "", text)
    if "heredoc_start" in parts and not set(parts["heredoc_start"]) & set("'\"\\"):
        text = Expander(walker.state).value(text, quoted=True)
    walker.here_documents.append(text)
    return text
