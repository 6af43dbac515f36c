"""Scoring and describing finished runs."""
