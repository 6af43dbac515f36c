"""Finding the encoder, transition, objective or read-out that a name stands for."""
