"""One file a source of settings. To add one, write its file and list it in `recognising.py`."""
