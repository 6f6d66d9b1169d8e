"""The terminal app: one state, the actions that change it, and the screens that follow it."""
