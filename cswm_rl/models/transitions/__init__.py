"""Transition models, one a file. Each maps slots and actions to the slots' change."""
