"""The training loop, its presets and the run folder."""
