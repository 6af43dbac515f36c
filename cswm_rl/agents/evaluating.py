"""The ``eval`` verb, which may be given a saved agent."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import loky

from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_rl.evaluation.config import FOR_AGENTS, EvalConfig
from cswm_rl.evaluation.evaluate import evaluate_run
from cswm_rl.runs.record import RECORD, WEIGHTS
from cswm_rl.runs.run import Run
from cswm_rl.runs.world import World
from cswm_rl.runtime.hardware import pick_device, torch_threads

EPISODES = 20


def _world(config: EvalConfig, agent: Any, folder: Path) -> World:
    from cswm_rl.agents.result_folder import stored_options, was_made_from

    if not config.env_of and (world := World.behind(agent.observation_space)):
        return world
    # Release 0.1.0 did not save the env with the agent.
    runs = (
        path.parent for path in sorted(Path("runs").glob(f"*/{WEIGHTS}")) if was_made_from(folder, Run(path.parent))
    )
    if not (path := config.env_of or next(runs, None)):
        raise InputError(
            f"{config.run} does not say which env it plays. Give the run that it was made from as --env-of."
        )
    run = Run(path)
    run.view.require(agent.observation_space, same_env=True, labelled=False)
    with run.make_env() as env:
        if env.action_space != agent.action_space:
            raise InputError(f"{config.run} chooses from {agent.action_space}, and the env takes {env.action_space}.")
    return run.world.with_sticky(None if config.env_of else stored_options(folder).get("sticky"))


def _evaluate_agent(config: EvalConfig) -> dict[str, Any]:
    from cswm_rl.agents.scoring import score  # Scoring a run should not wait for SB3.
    from cswm_rl.sb3.loading import agent_file, load_agent

    file = agent_file(config.run)
    agent = load_agent(file, device=pick_device("cpu" if config.device == "auto" else config.device))
    world, workers = _world(config, agent, file.parent).with_sticky(config.sticky), config.workers or loky.cpu_count()
    with torch_threads(1):
        return {"agent": str(file)} | score(agent, world, config.episodes or EPISODES, config.seed or 0, workers)


def _require_fitting_options(config: EvalConfig, is_agent: bool) -> None:
    for option in fields(config):
        foreign = option.name not in ("run", "device") and (option.name in FOR_AGENTS) != is_agent
        if foreign and getattr(config, option.name) != option.default:
            kind, flag = "an agent" if is_agent else "a run", option.name.replace("_", "-")
            raise InputError(f"--{flag} does not apply to {config.run}, which is {kind}. Leave it out.")


def evaluate(config: EvalConfig) -> dict[str, Any]:
    """The scores of a run or an agent, as ``cswm eval --json`` prints them."""
    config = checked(config)
    path = config.run
    is_agent = (
        path.suffix == ".zip" if not path.is_dir() else (path / "agent.zip").exists() and not (path / RECORD).exists()
    )
    run = None if is_agent else Run(path, config.memory_gb)
    _require_fitting_options(config, is_agent)
    return evaluate_run(run, config) if run else _evaluate_agent(config)
