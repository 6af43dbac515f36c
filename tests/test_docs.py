import re
import shutil
from pathlib import Path

import pytest
import torch

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_rl.sb3 import load_agent

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def collecting(names):
    firing, mine = Buffer("data/firing.h5"), Buffer("data/mine.h5")
    assert firing.transitions == 1000 and 0.5 < (firing.column("actions") == 1).mean() < 0.67
    assert len(mine) == 10 and mine[0].frames.shape[1:] == (3, 50, 50)


def training(names):
    assert (names["later"].shape, names["path"].shape) == ((4, 3, 4), (4, 10, 3, 4))
    assert torch.allclose(names["path"][0, 0], names["later"][0], atol=1e-5)
    assert names["episodes"][0].frames.shape[1:] == (3, 50, 50) and names["first"].shape == (1, 3, 4)


def agents(names):
    assert names["agent"].num_timesteps == 64 * 20 and names["actions"][0] in range(6)


def stable_baselines3(names):
    saved, (actions, _) = (
        load_agent("agent.zip"),
        names["agent"].predict(seen := names["env"].reset(), deterministic=True),
    )
    assert (saved.predict(seen, deterministic=True)[0] == actions).all()
    assert torch.equal(
        saved.policy.features_extractor.encoder.second.weight, cswm_rl.load("runs/pong").encoder.second.weight
    )


def objects(names):
    found = names["found"]
    assert found.present.sum() == 3 and found.boxes[found.controlled].tolist()[0][::2] == [140, 4]
    assert names["masks"].sum() == found.boxes[..., 2:].prod(dim=2).sum() and names["picture"].shape == (1, 3, 155, 160)


def import_export(names):
    (buffer,) = map(Buffer, Path("data").glob("*.h5"))
    assert (len(buffer), buffer.transitions, buffer.info.actions.size) == (10, 200, 4)


def own_parts(names):
    assert type(cswm_rl.load("runs/linear").encoder) is names["Linear"]


@pytest.mark.parametrize("check", [collecting, training, agents, stable_baselines3, objects, import_export, own_parts])
def test_the_python_on_a_page_does_what_the_page_says(check, pong, pong_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if check is objects:
        cswm_rl.train(cswm_rl.TrainConfig(pong, "runs/pong", steps=1))
    else:
        shutil.copytree(pong_run, "runs/pong")
    page, names = (
        (ROOT / "docs" / f"{check.__name__.replace('_', '-')}.md").read_text(encoding="utf-8"),
        {"__name__": "__main__"},
    )
    for script in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(
            script.replace("100_000", "1").replace("n_envs=8", "n_envs=1").replace("data/pong.h5", pong.as_posix()),
            names,
        )
    check(names)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
