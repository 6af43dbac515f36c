"""A user's own encoder, transition, objective and read-out, wherever a part can be named."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from stable_baselines3 import PPO
from torch import nn

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.runs.record import WEIGHTS
from cswm_rl.sb3 import load_agent, make_env, policy_kwargs
from cswm_rl.studies.jobs import JobPlanner
from cswm_rl.studies.spec import cells, read_spec
from cswm_rl.training import loop
from cswm_rl.training.trainer import Trainer
from own_encoder import SoftArgmax
from own_objective import PredictAndSpread
from own_readout import SlotPairs
from own_transition import SharedContext

EXAMPLES = Path(__file__).parents[1] / "examples" / "parts"
PLAIN = """
import math
from torch import nn

class Plain(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.shape = spec.num_objects, spec.embedding_dim
        self.attention = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.LazyLinear(math.prod(self.shape)))

    def forward(self, pixels):
        return self.attention(pixels / 255).unflatten(1, self.shape)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A file of the user's, under a name that no other test has trusted."""
    file = tmp_path / f"parts_{abs(hash(tmp_path))}.py"
    file.write_text(PLAIN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield file
    sys.modules.pop(file.stem, None)


def test_the_examples_are_short():
    assert [len(file.read_text().splitlines()) < 40 for file in EXAMPLES.glob("*.py")] == [True] * 4


def test_a_study_trains_plays_and_reports_with_all_four_in_its_workers(shell, dots, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "own.toml").write_text(f"""
        seeds = [0]
        [train]
        data = '{dots}'
        steps = 2
        encoder = "own_encoder:SoftArgmax"
        transition = "own_transition:SharedContext"
        objective = "own_objective:PredictAndSpread"
        encoder_options.channels = 5
        [agent]
        steps = 1
        episodes = 2
        workers = 2
        readout = "own_readout:SlotPairs"
        readout_options.width = 7
    """)
    folders = json.loads(shell("cswm", "study", "own.toml", "--json").stdout)["runs"][0]["folders"]
    run, agent = (tmp_path / "studies/own" / folders[stage] for stage in ("train", "agent"))
    extractor = load_agent(agent / "agent").policy.features_extractor
    assert (extractor.encoder.heat[0].out_channels, extractor.features_dim) == (5, 96 + 7)
    page = cswm_rl.report(cswm_rl.ReportConfig(run / "run", tmp_path / "page.html"))
    assert "own_encoder:SoftArgmax" in Path(page).read_text()


def test_a_class_a_name_and_a_config_file_give_the_same_run(dots, train_small, tmp_path):
    classes = {"encoder": SoftArgmax, "transition": SharedContext, "objective": PredictAndSpread}
    names = {kind: f"{part.__module__}:{part.__name__}" for kind, part in classes.items()}
    (file := tmp_path / "own.toml").write_text("".join(f'{kind} = "{name}"\n' for kind, name in names.items()))
    runs = [cswm_rl.Run(train_small(dots, **options)) for options in (classes, names, {"config": file})]
    assert len({run.weights_hash for run in runs}) == 1
    assert runs[0].record.recipe.objective_options == {"spread_weight": 1.0}
    assert type(runs[0].model.transition) is SharedContext


def test_a_class_from_a_function_reaches_workers_and_its_agent_opens_anywhere(dots, train_small, tmp_path, shell):
    class Corner(nn.Module):
        def __init__(self, spec):
            super().__init__()
            self.layer = nn.Linear(20, spec.embedding_dim)

        def forward(self, pixels):
            return self.layer(pixels[:, -1, :3] / 255)

    run, options = train_small(dots, encoder=Corner), {"steps": 1, "episodes": 2, "workers": 2}
    result = cswm_rl.train_agent(cswm_rl.AgentConfig(run, tmp_path / "agent", **options))
    assert (
        json.loads(shell("cswm", "eval", "agent", "--episodes", 2, "--workers", 1, "--json").stdout)["returns"]
        == result["returns"]
    )


def test_a_part_that_draws_random_numbers_resumes_exactly(module, dots, train_small, tmp_path, monkeypatch):
    def interrupted(trainer):
        if trainer.step == 5:
            raise KeyboardInterrupt
        return update(trainer)

    update, unbroken = Trainer.update, train_small(dots, encoder=f"{module.stem}:Plain")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "update", interrupted)
        train_small(dots, encoder=f"{module.stem}:Plain", out=tmp_path / "run")
    cswm_rl.train(cswm_rl.TrainConfig(out=tmp_path / "run", resume=True))
    assert (tmp_path / "run" / WEIGHTS).read_bytes() == (unbroken / WEIGHTS).read_bytes()


def test_a_stored_name_runs_no_code(module, dots, train_small, tmp_path, monkeypatch):
    module.write_text(PLAIN + "open('ran', 'w').close()")
    run = train_small(dots, encoder=f"{module.stem}:Plain")
    del sys.modules[module.stem]
    (tmp_path / "ran").unlink()
    with monkeypatch.context() as stranger:
        stranger.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        for use in (cswm_rl.load, lambda run: cswm_rl.train(cswm_rl.TrainConfig(dots, tmp_path / "on", init=run))):
            with pytest.raises(InputError, match="not enough to run code"):
                use(run)
    assert not (tmp_path / "ran").exists()
    assert cswm_rl.load(run).encode(make_env(run).reset()).shape == (1, 3, 4)


def test_an_edit_is_reported_by_the_run_and_makes_new_jobs(module, dots, train_small, tmp_path, caplog):
    def jobs():
        planner, spec = JobPlanner(path, tmp_path / "out"), read_spec(path, small=False)
        return [job.folder for cell in cells(spec, path) for job in planner.chain(cell, 0)]

    name, path = f"{module.stem}:Plain", tmp_path / "spec.toml"
    path.write_text(f"seeds = [0]\ntrain.data = '{dots}'\ngrid.encoder = ['keypoint', '{name}']")
    run, before = train_small(dots, encoder=name), jobs()
    assert cswm_rl.evaluate(cswm_rl.EvalConfig(run))["changed_parts"] == [] and "changed" not in caplog.text
    module.write_text(PLAIN.replace("255", "128"))
    assert cswm_rl.evaluate(cswm_rl.EvalConfig(run))["changed_parts"] == [name] and "has changed" in caplog.text
    assert [old == new for old, new in zip(before, jobs(), strict=True)] == [True, True, False, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((".unflatten(1, self.shape)", ""), r"shape \[2, 3, 4\], not \[2, 12\]"),
        (("pixels / 255", "pixel / 255"), "NameError at line 12"),
        (("class Plain(nn.Module)", "class Plain"), "subclass of torch.nn.Module"),
        (("import math", "import maths"), "Cannot import"),
        (("self, spec", "self"), "TypeError"),
    ],
)
def test_a_mistake_in_a_part_is_named_before_anything_is_written(module, dots, train_small, tmp_path, change, cause):
    module.write_text(PLAIN.replace(*change))
    with pytest.raises(InputError, match=cause):
        train_small(dots, encoder=f"{module.stem}:Plain", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"encoder": "keypont"}, "Did you mean keypoint"),
        ({"encoder": "os:system"}, "subclass of torch.nn.Module"),
        ({"encoder": nn.Flatten()}, "not an instance"),
        ({"encoder": SoftArgmax, "encoder_options": {"chanels": 3}}, "Did you mean channels"),
        ({"encoder": SoftArgmax, "encoder_options": {"channels": "3"}}, "Expected"),
        ({"objective_options": {"action_weight": -1}}, "action_weight"),
        ({"optimiser": "adam", "optimiser_options": {"momentum": 0.5}}, "momentum"),
    ],
)
def test_a_wrong_name_or_option_is_refused(dots, train_small, options, cause):
    with pytest.raises(InputError, match=cause):
        train_small(dots, **options)


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("encoder", {"sharpness": 2}),
        ("objective", {"action_weight": 0}),
        ("optimiser", {"weight_decay": 0.5}),
    ],
)
def test_an_option_changes_the_run_and_is_stored(dots, train_small, kind, option):
    usual, changed = (cswm_rl.Run(train_small(dots, **each)) for each in ({}, {f"{kind}_options": option}))
    before, after = (getattr(run.record.recipe, f"{kind}_options") for run in (usual, changed))
    assert option.keys() < before.keys() and after == before | option and usual.weights_hash != changed.weights_hash


def test_a_study_varies_an_option(tmp_path):
    (path := tmp_path / "spec.toml").write_text("""
        seeds = [0]
        train.objective_options.far_margin = 0
        [grid]
        objective_options.action_weight = [0, 5]
    """)
    found = [cell.options["train"]["objective_options"] for cell in cells(read_spec(path, False), path)]
    assert found == [{"far_margin": 0, "action_weight": 0}, {"far_margin": 0, "action_weight": 5}]


def test_a_readout_is_trained_by_a_users_own_agent(dot_run):
    agent = PPO("CnnPolicy", make_env(dot_run), n_steps=64, policy_kwargs=policy_kwargs(dot_run, readout=SlotPairs))
    weight = agent.policy.features_extractor.readout.per_pair[0].weight
    before = weight.detach().clone()
    agent.learn(64)
    assert not torch.equal(weight, before)


def test_an_encoder_may_view_and_change_its_input_and_is_told_why_it_cannot_be_exported(module, dots, train_small):
    module.write_text(PLAIN.replace("pixels / 255", "pixels.div_(255).view(len(pixels), -1)"))
    run = train_small(dots, encoder=f"{module.stem}:Plain", augment=("crop",))
    pixels = torch.full((2, 9, 20, 20), 255.0).to(memory_format=torch.channels_last)
    cswm_rl.load(run).encoder(pixels)
    assert (pixels == 255).all()
    with pytest.raises(InputError, match=r"x.shape\[0\]"):
        cswm_rl.export(cswm_rl.ExportConfig(run, "torch", "encoder.pt2"))


def test_a_users_encoder_is_exported(dots, train_small, tmp_path):
    run = train_small(dots, encoder=SoftArgmax)
    cswm_rl.export(cswm_rl.ExportConfig(run, "torch", tmp_path / "encoder.pt2"))
    pixels = torch.from_numpy(make_env(run, 3, seed=0).reset())
    torch.testing.assert_close(torch.export.load(tmp_path / "encoder.pt2").module()(pixels), cswm_rl.load(run)(pixels))
