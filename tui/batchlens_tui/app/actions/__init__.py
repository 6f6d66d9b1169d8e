"""What the keys set in motion. Each tool works off the UI thread, then moves the browser."""
