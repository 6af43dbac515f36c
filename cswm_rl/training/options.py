"""Completing the training options from a config file and from the working folder."""

import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cswm_data.output import require_resume_or_overwrite
from cswm_data.schema import checked, from_plain
from cswm_envs.errors import InputError
from cswm_rl.training.config import TrainConfig

DATA_FOLDER = Path("data")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 TOML: {error}.") from error


def _read_file(path: Path) -> TrainConfig:
    table = read_toml(path)
    options = {key.replace("-", "_"): value for key, value in table.items()}
    if isinstance(options.get("data"), str):
        options["data"] = [options["data"]]
    if len(options) < len(table) or "config" in options:
        raise InputError(f"{path} sets an option twice, or names another config file. Remove that line.")
    return from_plain(TrainConfig, options, str(path))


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
    config = checked(config)
    if config.config:
        flags = {
            field.name: value for field in fields(config) if (value := getattr(config, field.name)) != field.default
        }
        stored = _read_file(config.config)
        if config.steps or config.epochs:
            stored = replace(stored, steps=None, epochs=None)
        if config.name or config.out:
            stored = replace(stored, name=None, out=None)
        if config.action_mode or config.copy_action:
            stored = replace(stored, action_mode=None, copy_action=False, ignore_actions=False)
        if config.resume or config.overwrite:
            stored = replace(stored, resume=False, overwrite=False)
        config = replace(stored, **flags)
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
