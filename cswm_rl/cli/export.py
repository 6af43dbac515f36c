"""``cswm export``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import parse


def main(arguments: Sequence[str]) -> None:
    config = parse(cswm_rl.ExportConfig, "export", arguments, positional="path")
    cswm_rl.export(config)
