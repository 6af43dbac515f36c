"""``cswm study``."""

import sys
from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    return f"{result['table']}\n\nThe tables are in {result['out']}. Plot them with: cswm report {result['out']}"


def main(arguments: Sequence[str]) -> None:
    result = report(cswm_rl.StudyConfig, "study", arguments, lambda config: cswm_rl.study(config), _as_text)
    if result["failed"]:
        sys.exit(f"cswm study: {result['failed']} of {result['jobs']} jobs failed. Another start tries those again.")
