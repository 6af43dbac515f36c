"""Imagined rollouts, and heads that predict their rewards and ends."""
