"""Finding objects in frames, and following them."""
