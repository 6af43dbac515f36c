"""``cswm agent``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_data.counts import counted
from cswm_rl.cli.parsing import report


def returns_as_text(result: dict[str, Any]) -> str:
    episodes = counted(len(result["returns"]), "episode")
    return (
        f"Return {result['return_mean']:.1f} ± {result['return_std']:.1f} over {episodes} on "
        f"fresh seeds; random play scores {result['random_return_mean']:.1f}."
    )


def as_text(result: dict[str, Any]) -> str:
    before = f", after {result['steps_before']:,} for its features" if result["steps_before"] else ""
    return (
        f"{returns_as_text(result)}\n"
        f"It took {result['steps']:,} real steps{before}.\n"
        f"Wrote {result['agent']} and {result['film']}."
    )


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.AgentConfig, "agent", arguments, lambda config: cswm_rl.train_agent(config), as_text)
