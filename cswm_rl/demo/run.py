"""The ``demo`` verb."""

from typing import Any

from cswm_data.collection.collect import collect
from cswm_data.collection.config import CollectConfig
from cswm_data.output import was_started
from cswm_data.schema import checked
from cswm_envs.games import DEMO_GAME
from cswm_rl.agents.config import AgentConfig
from cswm_rl.agents.train import train_agent
from cswm_rl.demo.config import DemoConfig
from cswm_rl.evaluation.config import EvalConfig
from cswm_rl.evaluation.evaluate import evaluate_run
from cswm_rl.reports.config import ReportConfig
from cswm_rl.reports.run import report
from cswm_rl.runs.run import Run
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.train import train

SCORED_GAMES = 2


def run_demo(config: DemoConfig) -> dict[str, Any]:
    """The scores of ``cswm eval``, with the agent's file under ``"agent"`` and the page under ``"report"``."""
    config = checked(config)

    def stage(name: str) -> dict[str, Any]:
        out = config.out / name
        resume = was_started(out) and not config.overwrite
        return {"out": out, "seed": config.seed, "overwrite": config.overwrite, "resume": resume}

    buffer = collect(CollectConfig(DEMO_GAME, steps=config.collect_steps, **stage(f"{DEMO_GAME.lower()}.h5")))
    run = train(TrainConfig((buffer,), steps=config.train_steps, **stage("run")))
    agent = train_agent(AgentConfig(run, steps=config.agent_steps, episodes=SCORED_GAMES, **stage("agent")))
    page = config.out / "report.html"
    if config.overwrite or not page.exists():
        report(ReportConfig(run, page, (config.out / "agent",), overwrite=True))
    return evaluate_run(Run(run), EvalConfig(run)) | {"agent": agent["agent"], "report": str(page)}
