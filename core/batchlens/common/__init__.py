"""Small helpers that every layer uses: arrays, limits, progress, and reading and showing text."""
