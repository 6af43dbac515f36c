"""``cswm train``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import parse

ALIASES = {"--ignore-action": "--ignore-actions", "--dataset": "--data", "--no-cuda": "--device=cpu"}


def main(arguments: Sequence[str]) -> None:
    words = [
        ALIASES.get(flag, flag) + equals + value for flag, equals, value in (word.partition("=") for word in arguments)
    ]
    config = parse(cswm_rl.TrainConfig, "train", words)
    cswm_rl.train(config)
