"""``cswm similarity``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.parsing import report

TITLES = {"auc": "Retrieval AUC on the test digits", "position_error": "Position error of the nearest neighbour"}


def _as_text(result: dict[str, Any]) -> str:
    lines = [
        f"{title}: " + ", ".join(f"{name} {score:.3f}" for name, score in result[key].items())
        for key, title in TITLES.items()
        if key in result
    ]
    return "\n".join([*lines, f"Wrote {result['run']}. Look through it with: cswm browse {result['run']}"])


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.SimilarityConfig, "similarity", arguments, lambda config: cswm_rl.learn_similarity(config), _as_text)
