"""Reading training logs: bytes into lines, lines into jobs, and jobs into one `TrainingLog`."""
