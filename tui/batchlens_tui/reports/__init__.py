"""Wording that the commands and the app share."""
