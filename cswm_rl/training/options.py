"""Completing the training options from a config file and from the working folder."""

from dataclasses import replace
from pathlib import Path

from cswm_data.config_files import read_options, with_flags
from cswm_data.output import require_resume_or_overwrite
from cswm_data.schema import checked
from cswm_envs.errors import InputError
from cswm_rl.parts.finding import with_names
from cswm_rl.training.config import TrainConfig

DATA_FOLDER = Path("data")


def _without_shorthand(config: TrainConfig) -> TrainConfig:
    """Turns the 2019 scripts' options into ours."""
    if (config.name and config.out) or (config.copy_action and config.action_mode == "factored"):
        raise InputError("--name stands for --out, and --copy-action for --action-mode copied. Give one of each pair.")
    if config.name:
        config = replace(config, out=Path("runs", config.name))
    if config.copy_action or (config.action_dim and not config.action_mode):
        config = replace(config, action_mode="copied" if config.copy_action else "factored")
    return config


def complete_options(config: TrainConfig) -> TrainConfig:
    """Checked options, with the config file's values wherever no flag was given."""
    if isinstance(config.data, str | Path):
        config = replace(config, data=(config.data,))
    config = checked(with_names(config))
    if config.config:
        usual = TrainConfig(config=config.config)
        flags = {name: value for name, value in vars(config).items() if value != getattr(usual, name)}
        config = with_names(with_flags(TrainConfig, read_options(TrainConfig, config.config), flags, config.config))
    if config.steps and config.epochs:
        raise InputError("--steps and --epochs both set the length of training. Give one of them.")
    require_resume_or_overwrite(config.resume, config.overwrite)
    return _without_shorthand(config)


def only_buffer() -> Path:
    found = sorted(
        path for path in DATA_FOLDER.glob("[!.]*") if path.suffix.lower() in (".h5", ".hdf5") and path.is_file()
    )
    if not found:
        raise InputError(f"There is no buffer in {DATA_FOLDER}/. Give --data. Or make one with cswm-collect.")
    if len(found) > 1:
        listing = "".join(f"\n  {path}" for path in found)
        raise InputError(f"There are several buffers in {DATA_FOLDER}/. Choose with --data:{listing}")
    return found[0]
