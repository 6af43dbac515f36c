"""Encoders, transition models and the world model that joins them."""
