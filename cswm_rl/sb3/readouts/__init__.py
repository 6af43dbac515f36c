"""Read-outs from slots to a policy's features, one a file."""
