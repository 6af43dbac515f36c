"""The run: its record, its files, and what it has seen."""
