"""``cswm imagine``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.agent import as_text
from cswm_rl.cli.parsing import report


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.ImagineConfig, "imagine", arguments, lambda config: cswm_rl.imagine(config), as_text)
