"""One file for each kind of source, with `recognises` and `read`. `recognising.py` lists them."""
