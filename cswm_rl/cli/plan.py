"""``cswm plan``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_data.counts import counted
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    setting = f"{counted(result['episodes'], 'episode')} of at most {counted(result['max_steps'], 'step')}"
    random = result["random_play"]
    if "solved" not in result:
        return f"Return {result['return_mean']:.1f} in {setting}; random play scores {random['return_mean']:.1f}."
    return f"Reached the goal in {result['solved']:.0%} of {setting}; random play does in {random['solved']:.0%}."


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.PlanConfig, "plan", arguments, lambda config: cswm_rl.plan(config), _as_text)
