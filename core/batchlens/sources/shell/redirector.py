"""Pipes, redirections and here-documents: the text that a script would write to its files."""

import os
import re
from dataclasses import dataclass, field
from functools import partial

from tree_sitter import Node

from batchlens.sources.shell import programs
from batchlens.sources.shell.assigner import Assigner
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned, text_of

HOLDS_A_COMMAND = re.compile(r"\s--[a-z]|\.py\s")
_FEEDS_A_SHELL = re.compile(r"\b(sbatch|bash|sh|ssh)\b|#!")
_WRITES = re.compile(r"[1&]?(>>|>\|?)(?!&)")


@dataclass
class Redirector(Assigner):
    here_documents: list[str] = field(default_factory=list)
    _previewed: dict[str, range] = field(default_factory=dict)
    """The commands found in each text that looked like a script when it was written."""
    _last: list[str] = field(default_factory=list)
    """The words of the command that was followed last."""
    _input: str | None = None
    """The text that the next command is given, if it is known."""

    def _in_another_shell(self, text: str) -> None:
        raise NotImplementedError

    def _printed(self, words: list[str], given: str | None) -> str:
        if words[:1] not in (["echo"], ["cat"], ["sed"], ["envsubst"], ["tee"]):
            return self.state.unknown("a command would have to be run")
        unknown = self.state.unknown("the input of a command is not known")
        return programs.output(words, unknown if given is None else given, self.state)

    def _write(self, name: str, text: str, appends: bool = False) -> None:
        files = self.state.files
        if appends and not files.is_written(name):
            # The file on disk may be from before the run or from after it.
            starts = [self.state.unknown(f"the script adds to {name}")]
        else:
            starts = files.texts(name) if appends else [""]
        self.state.step(sum(len(start) + len(text) for start in starts))
        files.write(name, [start + text for start in starts], not (self._undecided or self._left))

    def _edit_files(self, words: list[str]) -> None:
        """Follow `cp`, `mv`, `tee` and `sed -i`."""
        names = [word for word in words[1:] if not word.startswith("-")]
        match words:
            case ["cp" | "mv", *_] if len(names) == 2:
                source, target = names
                if target.endswith("/") or os.path.isdir(self.state.files.located(target)):
                    target = os.path.join(target, os.path.basename(source))
                self._write(target, programs.content(source, self.state))
            case ["tee", *_]:
                for name in names:
                    self._write(name, self._printed(words, self._input), "-a" in words)
            case ["sed", *arguments] if any(word.startswith(("-i", "--in-")) for word in arguments):
                arguments = [word for word in arguments if not word.startswith(("-i", "--in-"))]
                edited = programs.sed_arguments(arguments)[1]
                command = ["sed", *(word for word in arguments if word not in edited)]
                for name in edited:
                    self._write(name, self._printed(command, programs.content(name, self.state)))

    def _on_pipeline(self, node: Node) -> Truth:
        self._pipe(node, [])
        return None

    def _pipe(self, node: Node, redirects: list[Node]) -> None:
        *stages, last = (child for child in node.named_children if child.type != "comment")
        for stage in stages:
            self._last, given = [], self._input
            self._apart(partial(self._run, stage))
            is_simple = stage.type == "command"
            if stage.type != "redirected_statement":
                self._input = self._printed(self._last if is_simple else [], given)
        self._apart(partial(self._redirected, last, redirects))
        self._input = None

    def _on_redirected_statement(self, node: Node) -> Truth:
        redirects = [child for child in node.children if child.type.endswith("_redirect")]
        for redirect in redirects[:]:  # The grammar puts what follows `<<EOF` inside it.
            redirects += (child for child in redirect.children if child.type == "file_redirect")
        truth = self._redirected(node.child_by_field_name("body"), redirects)
        if not (node.parent and node.parent.type == "pipeline"):
            self._input = None
        return truth

    def _redirected(self, body: Node | None, redirects: list[Node]) -> Truth:
        # The grammar gives a whole list or pipeline the redirections of its last command.
        if body and body.type == "list":
            return self._follow_list(body, partial(self._redirected, body.children[-1], redirects))
        if body and body.type == "pipeline":
            self._pipe(body, redirects)
            return None
        is_simple = body is not None and body.type == "command"
        given, targets, further = self._input, [], []
        for redirect in redirects:
            # It also takes the arguments after `> file` for further destinations.
            name, *rest = self._words(*redirect.children_by_field_name("destination")) or [""]
            further += rest
            if redirect.type == "heredoc_redirect":
                given = self._here_document(redirect)
            elif writes := _WRITES.match(text_of(redirect)):
                targets.append((name, writes[1] == ">>"))
            elif text_of(redirect).startswith("<") and name:
                self.state.files.include(name)
                filters = is_simple and re.match(
                    r"(cat|sed|envsubst)\b", spanned([body or redirect])
                )
                given = programs.content(name, self.state) if filters else None
        self._last, self._input, listed = [], given if is_simple else None, len(self.commands)
        truth = self._run(body) if body else True
        if is_simple and len(self.commands) > listed:
            self.commands[listed] += further
        words = [*self._last, *further] if is_simple else []
        self._input = printed = self._printed(words, given)
        for name, appends in targets:
            self._write(name, printed, appends)
        if redirects and _FEEDS_A_SHELL.search(text_of(redirects[0].parent or redirects[0])):
            text = printed if words[:1] == ["echo"] else given or ""
            if HOLDS_A_COMMAND.search(text):
                first = len(self.commands)
                self._in_another_shell(text)
                self._previewed[text] = range(first, len(self.commands))
        for right in (n for r in redirects for n in r.children_by_field_name("right")):
            self._one_of(partial(self._run, right), lambda: None)
            truth = None
        return truth

    def _here_document(self, redirect: Node) -> str:
        parts = {child.type: child for child in redirect.children}
        text = text_of(parts["heredoc_body"]) if "heredoc_body" in parts else ""
        if "<<-" in parts:
            text = re.sub(r"(?m)^\t+", "", text)
        if "heredoc_start" in parts and not set(text_of(parts["heredoc_start"])) & set("'\"\\"):
            text = Expander(self.state).value(text, quoted=True)
        self.here_documents.append(text)
        return text
