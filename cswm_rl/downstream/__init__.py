"""Using a run's encoder to classify labelled images."""
