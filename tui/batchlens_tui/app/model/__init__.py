"""What the app shows, as plain values. Nothing here draws, so it can be made off the UI thread."""
