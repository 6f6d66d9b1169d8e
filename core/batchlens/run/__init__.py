"""An open run: its jobs, its streams, and the windows that they read."""
