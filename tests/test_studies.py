import csv
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy import stats

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.studies import statistics, worker
from cswm_rl.studies.execution import execute
from cswm_rl.studies.jobs import JobPlanner
from cswm_rl.studies.results import Results, Run
from cswm_rl.studies.spec import cells, read_spec
from cswm_rl.studies.tables import markdown

TRAIN = "[train]\npreset = 'keypoint'\nsteps = 2\nhidden-dim = 16\nbatch_size = 4\n"
SHIPPED = sorted((Path(__file__).parents[1] / "examples" / "studies").glob("*.toml"))


def planned(path, small=False):
    spec, planner = read_spec(path, small), JobPlanner(path, path.parent / "out")
    for cell in cells(spec, path):
        for seed in spec.seeds:
            planner.chain(cell, seed)
    return planner.jobs


def test_a_study_shares_steps_survives_failures_and_does_only_what_is_missing(shell, tmp_path):
    collect = '[collect]\nenv = "toy_envs:Dot-v0"\nepisodes = 12\n'
    variants = '[variants."=fine"]\n[variants.broken]\nwindow = 500\n'
    (tmp_path / "grid.toml").write_text(f"seeds = [0, 1]\n{collect}{TRAIN}{variants}", encoding="utf-8-sig")
    first, out = shell("cswm", "study", "grid.toml", "--json", code=1), tmp_path / "studies" / "grid"
    result = json.loads(first.stdout)
    assert (result["jobs"], result["failed"]) == (9, 4) and "windows of 500 steps" in result["table"]
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    scores = [row for row in rows if row["metric"] == "eval.ranking.1.mrr"]
    assert [(row["variant"], row["seed"]) for row in scores] == [("'=fine", "0"), ("'=fine", "1")]
    run = out / result["runs"][1]["folders"]["train"] / "run"
    assert float(scores[1]["value"]) == pytest.approx(
        cswm_rl.evaluate(cswm_rl.EvalConfig(run))["ranking"]["1"]["mrr"], abs=0.01
    )

    (tmp_path / "grid.toml").write_text(f"seeds = [0, 1]\n{collect}{TRAIN}")
    assert "5 of 5 jobs are already done" in shell("cswm", "study", "grid.toml").stderr
    (run / "model.safetensors").write_bytes(b"damaged")
    assert "3 of 5 jobs are already done" in shell("cswm", "study", "grid.toml").stderr
    assert cswm_rl.load(run).spec.hidden_dim == 16


def test_an_interrupted_study_has_tables_of_what_it_finished(dots, tmp_path, monkeypatch):
    def first_run_only(jobs, *options):
        execute(jobs[:2], *options)
        raise KeyboardInterrupt

    monkeypatch.setattr("cswm_rl.studies.run.execute", first_run_only)
    (tmp_path / "spec.toml").write_text(f"seeds = [0, 1]\n{TRAIN}data = '{dots}'")
    with pytest.raises(KeyboardInterrupt):
        cswm_rl.study(cswm_rl.StudyConfig(tmp_path / "spec.toml", tmp_path / "out"))
    assert {row["seed"] for row in csv.DictReader((tmp_path / "out" / "results.csv").read_text().splitlines())} == {"0"}


def test_a_job_is_the_same_exactly_when_its_settings_and_data_are(dots, collect_dots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def jobs(more="", data="a.h5"):
        (tmp_path / "spec.toml").write_text(f'seeds = [0]\n{TRAIN}data = "{data}"\n{more}')
        return set(planned(tmp_path / "spec.toml"))

    shutil.copy(dots, "a.h5")
    shutil.copy(dots, "b.h5")
    first = jobs()
    assert first == jobs('device = "cpu"\nignore_actions = false') == jobs(data="b.h5")
    assert len(first & jobs("[eval]\npool = 5")) == 1 and not first & jobs("window = 2")
    shutil.copy(collect_dots(seed=1), "a.h5")
    assert not first & jobs()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid]\nignore_action = [true]", "Did you mean ignore_actions"),
        ("[grid]\nnum_objects = [3, 0]", "num_objects: Expected int >= 1"),
        ("[grid]\nwindow = 3", "must be a list"),
        ("[grid]\nseed = [1, 2]", "sets train.seed itself"),
        ("[grid]\ntransfer.labels = [20]", "Add its table"),
        ("[grid]\nwindow = [1]\ntrain.window = [2]", "twice"),
        ("[agent]\nalgo = 'td3'", "algo"),
        ("[transfer]\nimages = 'nowhere'", "nowhere"),
        ("stack = 6", "stack"),
        ("action_mode = 'factored'\nnum_objects = 3", "cannot be factored"),
        ("[grid]\nobjective = ['hinge']\nmemory = [2]", "cannot train memory"),
        ("[agent]\nalgo = 'sac'", "4 discrete"),
        ("[trian]", "Did you mean train"),
        (f"[grid]\nwindow = {list(range(200))}\nsteps = {list(range(200))}", "limit is 10,000"),
    ],
)
def test_mistakes_are_found_before_any_work(dots, tmp_path, text, cause):
    (tmp_path / "spec.toml").write_text(f"seeds = [0]\n[train]\ndata = '{dots}'\n{text}")
    with pytest.raises(InputError, match=cause):
        cswm_rl.study(cswm_rl.StudyConfig(tmp_path / "spec.toml", tmp_path / "out"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_specs_are_valid_at_both_sizes(path, digits, monkeypatch):
    monkeypatch.setenv("CSWM_MNIST_DIR", str(digits))
    assert planned(path).keys() != planned(path, small=True).keys()


def test_statistics_against_scipy():
    first, second = [0.1, 0.5, 0.4, 0.3], [0.3, 0.6, 0.7]
    runs = [
        Run({"k": k}, seed, {"a": value, "b": value**2}, {}, {})
        for k, values in ((1, first), (2, second))
        for seed, value in enumerate(values)
    ]
    results = Results("", "", ["a"], "b", runs)
    ((cell, _, base),) = statistics.pairs(results)
    for ours, theirs in (
        (statistics.mean(results, base, "a"), stats.ttest_1samp(first, 0)),
        (statistics.paired_difference(results, cell, base, "a"), stats.ttest_rel(second, first[:3])),
    ):
        assert (ours.mean - ours.margin, ours.mean + ours.margin) == pytest.approx(theirs.confidence_interval())
    both = first + second
    assert statistics.correlation(results, "a") == pytest.approx(stats.pearsonr(both, [value**2 for value in both])[0])


def test_a_cluster_finishes_although_a_worker_is_killed_in_mid_job(dots, shell, tmp_path):
    from distributed import Client

    (tmp_path / "spec.toml").write_text(f"seeds = [0, 1]\n{TRAIN.replace('= 2', '= 80')}data = '{dots}'")
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        tmp_path / "scheduler.json",
    ]
    processes = [shell.start("dask", "scheduler", "--port", 0, *local)]
    processes += [shell.start("dask", "worker", "--nthreads", 1, "--no-nanny", *local) for _ in range(2)]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            processes.append(
                study := shell.start("cswm", "study", "spec.toml", "--scheduler", client.scheduler.address)
            )
            deadline = time.monotonic() + 120
            while len(list(tmp_path.glob("studies/spec/jobs/*/run/config.json"))) < 2:
                assert time.monotonic() < deadline and study.poll() is None
                time.sleep(0.02)
            assert not list(tmp_path.glob("studies/spec/jobs/*/result.json"))
            os.kill(processes[1].pid, signal.SIGKILL)
            assert study.wait(180) == 0, study.stderr.read()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    runs = json.loads((tmp_path / "studies/spec/study.json").read_text())["runs"]
    assert [bool(run["metrics"]) for run in runs] == [True, True]
    assert (
        sorted(log.read_text().count("Training the") for log in tmp_path.glob("studies/spec/jobs/train-*/log.txt"))[1]
        == 2
    )


def test_a_change_to_a_users_env_or_to_what_it_imports_gives_new_jobs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    files = {
        "edited_env": "import gymnasium, toy_envs\nfrom edited_rules import LENGTHS\n"
        "gymnasium.register('Edited-v0', toy_envs.Dot, kwargs={'lengths': LENGTHS})\n",
        "edited_rules": "LENGTHS = (12, 30)\n",
        "unrelated": "",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    (spec := tmp_path / "spec.toml").write_text("seeds = [0]\n[collect]\nenv = 'edited_env:Edited-v0'\n")
    for name, text in files.items():
        before = planned(spec).keys()
        (tmp_path / f"{name}.py").write_text(text + "SPEED = 2\n")
        assert len(before & planned(spec).keys()) == 3 * (name == "unrelated")


def test_a_dask_workers_job_gets_its_share_of_the_cores(monkeypatch):
    dask = SimpleNamespace(get_worker=lambda: SimpleNamespace(state=SimpleNamespace(nthreads=2)))
    monkeypatch.setitem(sys.modules, "distributed", dask)
    monkeypatch.setattr(worker.loky, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    limits = worker._limits(None)
    assert limits["OMP_NUM_THREADS"] == "4" and "MKL_NUM_THREADS" not in limits


def test_users_text_is_no_markdown():
    text = markdown(Results("__init__ ~~x~~ #", "", ["hits_at_1"], None, [Run({"variant": "_base_"}, 0, {}, {}, {})]))
    assert r"# \_\_init\_\_ \~\~x\~\~ \#" in text and r"| \_base\_ |" in text and "hits_at_1" in text
