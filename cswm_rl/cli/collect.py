"""``cswm collect``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import parse


def main(arguments: Sequence[str]) -> None:
    config = parse(cswm_rl.CollectConfig, "collect", arguments)
    cswm_rl.collect(config)
