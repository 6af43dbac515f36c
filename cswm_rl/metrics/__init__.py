"""Scores, as functions of tensors."""
