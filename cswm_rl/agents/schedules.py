"""Callbacks that keep a learner's schedules in step with its settings."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from cswm_rl.agents.algorithms import Setup


class FadingEntropy(BaseCallback):
    """Lets the entropy bonus fall with the learning rate, so that the finished policy makes few random slips."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._start = setup.options.get("ent_coef")

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if self._start and isinstance(self.model, OnPolicyAlgorithm):
            self.model.ent_coef = self._start * max(0, self.model._current_progress_remaining)


class CountHeldSteps(BaseCallback):
    """Makes SB3's count, and so its schedules and logs, one of the env's own steps. It must be the first callback."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._uncounted = (setup.hold - 1) * setup.envs

    def _on_step(self) -> bool:
        self.model.num_timesteps += self._uncounted
        return True
