"""Turning what a trainer printed or saved into settings."""
