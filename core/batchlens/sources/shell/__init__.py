"""Reading shell scripts without running any of them.

`interpreter.py` names the function for each kind of statement. Each gets the `Walker`, which
follows branches and keeps the script's `State`.
"""
