"""The keys."""

from batchlens_tui.app.screens.report import Line, ReportDialog

KEYS = {
    "Move": (
        ("j k, arrows", "next or previous row, or scroll; also PgUp, PgDn, Home, End"),
        ("] [", "next or previous iteration"),
        ("g", "go to 7005, a sample s261314, a token count t535M, or 50%"),
        ("s S", "next or previous spike in the log"),
        ("Tab, f", "next panel; fill the screen with this one"),
    ),
    "Read": (
        ("t", "text, tokens with ids, input beside target"),
        ("e E", "next or previous EOD"),
        ("/, n N", "search for a text, ids:1 2 3 or doc:7; next, previous"),
        ("z, Z", "zoom in on the most unusual windows here; in a range"),
        ("u", "sort the batch by how unusual its windows are"),
    ),
    "Act": (
        ("v, V", "verify the selected run or corpus; everything listed"),
        ("o, r", "edit the run's settings; read what the log has gained"),
        ("y, w", "copy the command for this view; write it to a file"),
        ("Space, m", "in Datasets: mark corpora; merge them"),
        ("Esc or x, q", "cancel long work; quit"),
    ),
}


# For the status bar, which drops the last ones where it is narrow.
BROWSING_HINTS = {
    "][": "iteration",
    "g": "go to",
    "s": "spike",
    "z": "zoom",
    "/": "search",
    "t": "tokens",
    "Tab": "panel",
    "o": "settings",
    "v": "verify",
    "e": "EOD",
    "f": "fill",
}
DATASET_HINTS = {
    "Enter": "browse",
    "o": "settings",
    "v": "verify",
    "Space": "mark",
    "m": "merge",
    "Tab": "panel",
}


def help_report() -> ReportDialog:
    lines = []
    for heading, keys in KEYS.items():
        lines += [Line(heading, "accent"), *(Line(f"  {key:<13}{does}") for key, does in keys)]
    return ReportDialog(
        "Keys", [*lines, Line(), Line("Underlined targets carry no loss.", "quiet")]
    )
