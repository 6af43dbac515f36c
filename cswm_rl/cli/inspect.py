"""``cswm inspect``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.parsing import report

LONGEST_LIST = 12


def _as_text(summary: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in summary.items():
        if value and isinstance(value, dict):
            lines += [f"{indent}{key}:", _as_text(value, indent + "  ")]
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            lines += [f"{indent}{key}:", *(_as_text(item, indent + "  ") for item in value)]
        elif isinstance(value, list) and len(value) > LONGEST_LIST:
            lines.append(f"{indent}{key}: {len(value)} items")
        else:
            lines.append(f"{indent}{key}: {value}")
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.InspectConfig, "inspect", arguments, lambda config: cswm_rl.inspect(config), _as_text)
