"""What the keys set in motion. `table.py` lists every action, with its keys."""
