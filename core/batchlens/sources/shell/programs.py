"""What the few programs print that only rearrange their arguments or a file. None is run."""

import os
import re

from batchlens.sources.shell.state import UNKNOWN, State

_SUBSTITUTION = re.compile(r"\s*s([^\w\s\\])((?:(?!\1).)+)\1((?:(?!\1).)*)\1(g?)\s*(?:;|$)")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_LONGEST_SEQUENCE = 10**5


def output(words: list[str], given: str, state: State) -> str:
    """Return what a command prints when `given` is its input."""
    state.step(len(given))
    match [word for word in words if word != "--" or words[0] == "echo"]:
        case ["echo", *rest] if not rest or not re.fullmatch("-[neE]+", rest[0]):
            return " ".join(rest) + "\n"
        case ["cat", *names] if not any(name.startswith("-") for name in names):
            if names:
                return "".join(content(name, state) for name in names)
            return given
        case ["tee", *_]:
            return given
        case ["sed", *arguments]:
            return _sed(arguments, given, state)
        case ["envsubst", *names]:
            return _envsubst(names, given, state)
        case ["pwd"] | ["pwd", "-P"]:
            return ".\n"
        case ["dirname", path] if _ends_in_a_name(path):
            return (os.path.dirname(path.rstrip("/")) or ".") + "\n"
        case ["basename", path] if _ends_in_a_name(path):
            return os.path.basename(path.rstrip("/")) + "\n"
        case ["realpath", path] | ["readlink", "-f", path]:
            return absolute(path, state) + "\n"
        case ["seq", *ends] if re.fullmatch(r"(\d{1,9} )?\d{1,9}", " ".join(ends)):
            first, last = map(int, ["1", *" ".join(ends).split()][-2:])
            if last - first < _LONGEST_SEQUENCE:
                state.spend(256 * max(0, last - first))
                return "".join(f"{number}\n" for number in range(first, last + 1))
    return state.unknown(f"$({UNKNOWN.sub('?', ' '.join(words))[:60]}) would have to be run")


def content(name: str, state: State) -> str:
    texts = state.files.texts(name)
    if len(texts) != 1:
        problem = "is written in one branch only" if texts else "cannot be read"
        return state.unknown(f"{UNKNOWN.sub('?', name)} {problem}")
    state.step(len(texts[0]))
    return texts[0]


def absolute(path: str, state: State) -> str:
    """Return a path in full, if it is here. Otherwise the run's folders will complete it."""
    found = state.files.located(path)
    is_here = os.path.exists(found) and not os.path.isabs(path) and path != "."
    return os.path.abspath(found) if is_here else path


def _ends_in_a_name(path: str) -> bool:
    """Return False also for ".", which stands for a working folder whose name is not known."""
    plain = not (UNKNOWN.search(path) or path.startswith("-"))
    return plain and os.path.basename(path.rstrip("/")) not in ("", ".", "..")


def sed_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the expressions and the files of a sed command."""
    pairs = list(zip(["", *arguments], arguments, strict=False))
    expressions = [word for before, word in pairs if before == "-e"]
    rest = [word for before, word in pairs if before != "-e" and not word.startswith("-")]
    if expressions:
        return (expressions, rest)
    return (rest[:1], rest[1:])


def _sed(arguments: list[str], given: str, state: State) -> str:
    """Replace plain text. Any other edit leaves the text as it is, and marks it as unknown."""
    expressions, names = sed_arguments(arguments)
    text = "".join(content(name, state) for name in names) if names else given
    followed = all(word == "-e" for word in arguments if word.startswith("-"))
    for expression in expressions:
        followed &= not _SUBSTITUTION.sub("", expression)
        for _, old, new, everywhere in _SUBSTITUTION.findall(expression):
            followed &= not re.search(r"[\\.*\[^$\ue000]", old) and not re.search(r"[\\&]", new)
            old = re.sub(r"\\(.)", r"\1", old)
            state.step(len(text) + text.count(old) * len(new))
            state.spend(256 * text.count("\n"))
            lines = (line.replace(old, new, -1 if everywhere else 1) for line in text.split("\n"))
            text = "\n".join(lines)
    if followed:
        return text
    return text + state.unknown("sed would have to be run")


def _envsubst(names: list[str], given: str, state: State) -> str:
    chosen = {"".join(name) for name in _VARIABLE.findall(" ".join(names))}

    def value(variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        if names and name not in chosen:
            return variable[0]
        exported = state.has("export", name) or name in state.environment
        text = "".join(state.items(name)[:1]) if exported else state.unset(name)
        state.step(len(text))
        return text

    return _VARIABLE.sub(value, given)
