"""``cswm report``."""

from collections.abc import Sequence

import cswm_rl
from cswm_rl.cli.parsing import report


def main(arguments: Sequence[str]) -> None:
    report(
        cswm_rl.ReportConfig,
        "report",
        arguments,
        lambda config: {"report": str(cswm_rl.report(config))},
        lambda result: str(result["report"]),
    )
