"""A script's syntax tree, from tree-sitter, with the slips of its grammar put right."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from batchlens.sources.shell.state import State
from batchlens.sources.shell.syntax import after_closer

# The grammar drops these escapes, or ends a word at them, so it is shown stand-ins.
_STAND_INS = {"\\ ": "\ue002", "\\$": "\ue003"}
_ESCAPES = {ord(stand_in): escape for escape, stand_in in _STAND_INS.items()}
# It also loses its way in nested arithmetic, which is shown to it as one plain word.
_ARITHMETIC = re.compile(r"""(\$|(?<![\w(=]))\(\([^\n;'"`\\]{1,500}""")
_HIDDEN = {ord(sign): 0xE100 + ord(sign) for sign in " !#$%&()*,:;<=>?[]^{|}~`"}
_ESCAPES |= {hidden: chr(sign) for sign, hidden in _HIDDEN.items()}
# The same goes for `${A/b}`, and for backquotes that follow a quote.
_SIMPLE_SUBSTITUTION = re.compile(r"""\$\{[^{}'"`\\\n]{1,200}\}|(?<=")`\w[\w ./-]{0,200}`""")
_LINE_END = re.compile(rb"[ \t]*(#.*)?\n")
_TOKEN = re.compile(r"[\w/.-]+|\S")
_NODE_WORK = 1024


def parse(text: str, state: State) -> Node:
    # A tree takes hundreds of bytes for each token, so it is paid for before it is built.
    state.spend(2 * _NODE_WORK * _TOKEN.subn("", text)[1])
    text = re.sub(r"\\.", lambda escape: _STAND_INS.get(escape[0], escape[0]), text)
    text = re.sub(r"(?<=\w)\\\n(?=\w)", "", text)  # The grammar takes this for two words.
    state.spend(_NODE_WORK * 8 * text.count("(("))
    text = _SIMPLE_SUBSTITUTION.sub(lambda found: found[0].translate(_HIDDEN), text)
    source = _without_arithmetic(text).encode(errors="replace") + b"\n"
    parser = Parser(Language(tree_sitter_bash.language()))
    while True:
        root = parser.parse(source).root_node
        state.spend(_NODE_WORK * root.descendant_count + 16 * len(source))
        ends = sorted(_unended_assignments(root, source))
        if not ends:
            return root
        starts = [0, *ends]
        source = b";".join(source[a:b] for a, b in zip(starts, [*ends, None], strict=True))


def _without_arithmetic(text: str) -> str:
    parts, at = [], 0
    found = _ARITHMETIC.search(text)
    while found:
        end = found.start() + after_closer(found[0], len(found[1]))
        if end <= found.end() and text.endswith("))", 0, end):
            parts += [text[at : found.start()], text[found.start() : end].translate(_HIDDEN)]
        else:
            end = found.start() + 2
            parts.append(text[at:end])
        at = end
        found = _ARITHMETIC.search(text, at)
    return "".join(parts) + text[at:]


def _unended_assignments(root: Node, source: bytes) -> Iterator[int]:
    """Yield the end of each line like `A=1 B=2`, which the grammar joins to the next command."""
    pending = [root]
    while pending:
        node = pending.pop()
        pending += (child for child in node.children if child.child_count)
        if node.type in ("command", "variable_assignments", "ERROR"):
            for child in node.children:
                if child.type == "variable_assignment" and _LINE_END.match(source, child.end_byte):
                    yield child.end_byte


def text_of(node: Node) -> str:
    return _decoded(node.text or b"")


def spanned(nodes: Sequence[Node]) -> str:
    """Return the script's text from the first of these sibling nodes to the last."""
    parent = nodes[0].parent if nodes else None
    if not parent:
        return ""
    start = nodes[0].start_byte - parent.start_byte
    stop = nodes[-1].end_byte - parent.start_byte
    return _decoded((parent.text or b"")[start:stop])


def written_words(nodes: Sequence[Node]) -> list[str]:
    """Return the text of these siblings, joined where no blank parts them."""
    words: list[str] = []
    for before, node in zip([None, *nodes], nodes, strict=False):
        touches = before and before.end_byte == node.start_byte
        words.append((words.pop() if touches else "") + text_of(node))
    return words


def _decoded(source: bytes) -> str:
    return source.decode(errors="replace").translate(_ESCAPES)
