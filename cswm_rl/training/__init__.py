"""The training loop, and its presets."""
