"""The ``demo`` verb."""

import logging
from typing import Any

from stable_baselines3 import PPO

from cswm_data.collect import collect
from cswm_data.config import CollectConfig
from cswm_data.files import replacing
from cswm_data.schema import checked
from cswm_rl.demo.config import DemoConfig
from cswm_rl.evaluation.config import EvalConfig
from cswm_rl.evaluation.evaluate import evaluate
from cswm_rl.sb3 import make_env, policy_kwargs
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.train import train

log = logging.getLogger(__name__)


def run_demo(config: DemoConfig) -> dict[str, Any]:
    """The scores of ``cswm eval``, with the agent's file under ``"agent"``."""
    config = checked(config)
    shared: dict[str, Any] = {
        "seed": config.seed,
        "overwrite": config.overwrite,
        "resume": not config.overwrite,
    }
    buffer = collect(CollectConfig("Pong", config.out / "pong.h5", steps=config.collect_steps, **shared))
    run = train(TrainConfig((buffer,), config.out / "run", steps=config.train_steps, **shared))
    scores = evaluate(EvalConfig(run))
    path = config.out / "agent.zip"
    if config.overwrite or not path.exists():
        log.info("Running PPO on the frozen slots for %d steps.", config.agent_steps)
        env = make_env(run, n_envs=8)
        agent = PPO(
            "CnnPolicy",
            env,
            n_steps=128,
            batch_size=256,
            n_epochs=4,
            policy_kwargs=policy_kwargs(run),
            seed=config.seed,
        )
        with replacing(path) as temporary:
            agent.learn(config.agent_steps).save(temporary)
        env.close()
    return scores | {"agent": str(path)}
