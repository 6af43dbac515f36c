"""Training and scoring many runs, one to a core. Results stay on disk, so a second start does only what is missing."""

import hashlib
import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import loky

import cswm_rl
from benchmarks import buffers
from cswm_data.collection.workers import ONE_THREAD

Scores = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    env: str
    seed: int
    """Of the buffer, and of the training unless ``train`` has its own."""
    collect: dict[str, Any] = field(default_factory=dict)
    train: dict[str, Any] = field(default_factory=dict)
    pools: tuple[int, ...] = ()
    """Further pool sizes to score with."""

    @property
    def folder(self) -> Path:
        return buffers.FOLDER / "trials" / hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def buffer(self) -> Path:
        return buffers.collected(self.env, seed=self.seed, **self.collect)


def fitted(trial: Trial) -> Path:
    options: dict[str, Any] = {"seed": trial.seed, "resume": trial.folder.exists()} | trial.train
    return cswm_rl.train(cswm_rl.TrainConfig((trial.buffer(),), trial.folder, **options))


def _run(trial: Trial) -> Scores:
    result = trial.folder / "scores.json"
    if not result.exists():
        run = fitted(trial)
        scores = cswm_rl.evaluate(cswm_rl.EvalConfig(run))
        for pool in trial.pools:
            pooled = cswm_rl.evaluate(cswm_rl.EvalConfig(run, pool=pool, same_starts=0, probe_steps=0))
            scores[f"pool_{pool}"] = pooled["ranking"]
        result.write_text(json.dumps(scores))
    return dict(json.loads(result.read_text()))


def trained(trial: Trial) -> Path:
    _run(trial)
    return trial.folder


def remembered(name: str, compute: Callable[..., Scores], *arguments: Any) -> Scores:
    path = buffers.FOLDER / "results" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute(*arguments)))
    return dict(json.loads(path.read_text()))


def one_to_a_core(jobs: dict[str, tuple[Any, ...]]) -> dict[str, Scores]:
    """Each job is a function and its arguments. Two jobs must not need the same missing buffer or run."""
    with loky.ProcessPoolExecutor(env=ONE_THREAD) as pool:
        futures = {name: pool.submit(remembered, name, *job) for name, job in jobs.items()}
        return {name: future.result() for name, future in futures.items()}


def run_all(groups: dict[str, list[Trial]]) -> dict[str, list[Scores]]:
    for trial in (trial for trials in groups.values() for trial in trials):
        trial.buffer()
    with loky.ProcessPoolExecutor(env=ONE_THREAD) as pool:
        futures = {name: [pool.submit(_run, trial) for trial in trials] for name, trials in groups.items()}
        return {name: [future.result() for future in group] for name, group in futures.items()}


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The mean, and the standard deviation if there are several values."""
    listed = list(values)
    mean = f"{statistics.fmean(listed):.{digits}f}"
    return f"{mean} ± {statistics.stdev(listed):.{digits}f}" if len(listed) > 1 else mean


def hits(runs: list[Scores], steps: int, baseline: str | None = None, table: str = "ranking") -> str:
    """H@1 in percent, or nothing where the score does not apply."""
    columns = [run[table].get(str(steps)) for run in runs]
    columns = [column and column[baseline] for column in columns] if baseline else columns
    return spread(100 * column["hits_at_1"] for column in columns) if all(columns) else ""


def r2(runs: list[Scores], of: Callable[[dict[str, float]], float] | None = None, table: str = "probes") -> str:
    """Of one coordinate, or else the mean of all."""
    probes = [run[table] for run in runs]
    return spread((of(each) if of else statistics.fmean(each.values()) for each in probes), 2) if all(probes) else ""
