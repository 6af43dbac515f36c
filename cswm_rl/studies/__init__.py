"""Grids of runs over several seeds, and their statistics."""
