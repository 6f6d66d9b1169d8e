"""What the keys set in motion. Each tool does its work off the UI thread, then moves the browser."""
