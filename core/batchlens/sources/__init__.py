"""From a command line to the settings of one run.

`arguments.py` splits the command line, `recognising.py` gives each source to its file in
`readers/` or to `folders/`, and `inputs.py` merges what they say. The readers draw on `recorded/`,
and on one room for each file format: `checkpoints/`, `logs/`, `shell/` and `tensorboard/`.
"""
