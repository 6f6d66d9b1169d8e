"""Iterations to positions in the loader and back, as a few stretches searched by bisection."""
