"""The options of ``cswm report``."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReportConfig:
    """Write one HTML file about a buffer, a run or a study, with its figures and their data in a folder beside it."""

    path: Path
    """A buffer file, a run's folder or a study's."""
    out: Path | None = None
    """The page. Default: report.html in the folder, or NAME.html beside a buffer."""
    agents: tuple[Path, ...] = ()
    """Folders of cswm agent whose curves a run's report shows. Default: the run's own among those in agents/."""
    overwrite: bool = False
    """Replace an existing report."""
