"""Training Stable-Baselines3 agents on a run, in its env or in its imagination."""
