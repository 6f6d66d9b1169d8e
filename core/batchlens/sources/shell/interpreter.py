"""Following a whole script."""

from collections.abc import Sequence
from pathlib import Path

from batchlens.common.textfiles import read_text
from batchlens.sources.shell import (
    assignments,
    branches,
    commands,
    declarations,
    loops,
    redirections,
    scripts,
)
from batchlens.sources.shell.state import State
from batchlens.sources.shell.walker import Handler, Walker

_HANDLERS: dict[str, Handler] = {
    "command": commands.command,
    "function_definition": commands.function_definition,
    "variable_assignment": assignments.assignment,
    "declaration_command": declarations.declaration,
    "unset_command": declarations.unset,
    "subshell": branches.subshell,
    "negated_command": branches.negation,
    "test_command": branches.test,
    "list": branches.and_or,
    "if_statement": branches.if_statement,
    "case_statement": branches.case_statement,
    "for_statement": loops.over_values,
    "c_style_for_statement": loops.counting,
    "while_statement": loops.while_or_until,
    "pipeline": redirections.pipeline,
    "redirected_statement": redirections.redirection,
}
"""By tree-sitter's name for each kind of statement."""


def follow_script(path: Path, arguments: Sequence[str] | None, state: State) -> Walker:
    """Follow a script that is given these arguments, if they are known."""
    walker = Walker(state, _HANDLERS)
    state.export("PWD", ".")
    state.script = path.name
    scripts.start(walker, path, read_text(path), arguments, sbatch_options=[])
    return walker
