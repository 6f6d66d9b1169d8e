"""One panel a file. They draw what they are given, and post what the user asks for."""
