"""Iterations to positions in the loader and back, as a few ranges searched by bisection."""
