"""From a corpus's documents back to the rows of the raw files that they were made from."""
