"""Search in latent space."""
