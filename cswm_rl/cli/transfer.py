"""``cswm transfer``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    rows = (
        (f"Fine-tuned, {result['labels']:,} labels", result["finetune"], result["scratch"]),
        (f"Linear SVM, {result['linear_labels']:,} labels", result["linear"], result["linear_untrained"]),
    )
    return "\n".join(
        [
            f"{'Test accuracy':<30}{'the run':>10}{'random weights':>16}",
            *(f"{name:<30}{ours:>10.1%}{baseline:>16.1%}" for name, ours, baseline in rows),
            f"Always naming the commonest class scores {result['chance']:.1%} of {result['test_images']:,} images.",
        ]
    )


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.TransferConfig, "transfer", arguments, lambda config: cswm_rl.transfer(config), _as_text)
