"""Tokenizers, and tokens to pieces of text."""
