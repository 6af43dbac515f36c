"""``cswm train``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import parse

ALIASES = {"--ignore-action": "--ignore-actions"}


def main(arguments: Sequence[str]) -> None:
    config = parse(cswm_rl.TrainConfig, "train", [ALIASES.get(word, word) for word in arguments])
    cswm_rl.train(config)
