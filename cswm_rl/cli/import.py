"""``cswm import``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import parse


def main(arguments: Sequence[str]) -> None:
    config = parse(cswm_rl.ImportConfig, "import", arguments, positional="source")
    cswm_rl.import_source(config)
