"""Object-centric world models: ``collect``, ``train``, ``evaluate`` and ``load``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cswm_data.collect import collect
    from cswm_data.config import CollectConfig
    from cswm_data.exporters.config import ExportConfig
    from cswm_data.importers.config import ImportConfig
    from cswm_data.recording import RecordBuffer
    from cswm_rl.demo.config import DemoConfig
    from cswm_rl.demo.run import run_demo
    from cswm_rl.evaluation.config import EvalConfig, InspectConfig
    from cswm_rl.evaluation.evaluate import evaluate
    from cswm_rl.evaluation.inspection import inspect
    from cswm_rl.exchange.exporting import export
    from cswm_rl.exchange.importing import import_source
    from cswm_rl.training.config import TrainConfig
    from cswm_rl.training.run_folder import load
    from cswm_rl.training.train import train

__all__ = [
    "CollectConfig",
    "DemoConfig",
    "EvalConfig",
    "ExportConfig",
    "ImportConfig",
    "InspectConfig",
    "RecordBuffer",
    "TrainConfig",
    "collect",
    "evaluate",
    "export",
    "import_source",
    "inspect",
    "load",
    "run_demo",
    "train",
]

# Names are imported at first use, so that --help and collection never wait for torch.
_MODULES = {
    "CollectConfig": "cswm_data.config",
    "DemoConfig": "cswm_rl.demo.config",
    "EvalConfig": "cswm_rl.evaluation.config",
    "ExportConfig": "cswm_data.exporters.config",
    "ImportConfig": "cswm_data.importers.config",
    "InspectConfig": "cswm_rl.evaluation.config",
    "RecordBuffer": "cswm_data.recording",
    "TrainConfig": "cswm_rl.training.config",
    "collect": "cswm_data.collect",
    "evaluate": "cswm_rl.evaluation.evaluate",
    "export": "cswm_rl.exchange.exporting",
    "import_source": "cswm_rl.exchange.importing",
    "inspect": "cswm_rl.evaluation.inspection",
    "load": "cswm_rl.training.run_folder",
    "run_demo": "cswm_rl.demo.run",
    "train": "cswm_rl.training.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
