"""``cswm demo``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.eval import as_text
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    return (
        f"{as_text(result)}\n\nThe agent is in {result['agent']}. A run this short does not win yet.\n"
        f"Open the report in a browser: {result['report']}"
    )


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.DemoConfig, "demo", arguments, lambda config: cswm_rl.run_demo(config), _as_text)
