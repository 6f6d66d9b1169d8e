"""A folder as a source: what lies under it, and which of those files make one run."""
