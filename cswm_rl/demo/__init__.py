"""The whole pipeline on one game, in one call."""
