"""Marks: places in a run with the user's notes, kept from one day to the next."""
