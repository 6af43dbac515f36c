"""Bringing data and models in from other tools, and handing them out."""
