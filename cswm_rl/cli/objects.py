"""``cswm objects``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_data.counts import counted
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    found = f"{counted(result['tracks'], 'track')} of {counted(result['kinds'], 'kind')}"
    control = [
        f"Kind {kind} is moved by actions {', '.join(map(str, actions))}."
        for kind, actions in result["controlled"].items()
    ]
    return "\n".join(
        [
            f"Found {found} in {counted(result['frames'], 'frame')}.",
            *(control or ["The actions control no object."]),
            f"Wrote {result['table']} and {result['video']}.",
        ]
    )


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.ObjectsConfig, "objects", arguments, lambda config: cswm_rl.track_objects(config), _as_text)
