"""A new corpus without some of a corpus's documents. The original is only read."""
