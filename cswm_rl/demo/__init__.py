"""The whole pipeline on Pong, in one call."""
