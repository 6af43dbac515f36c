"""Every flag that a message names is one that its reader can give."""

import ast
import shutil
from pathlib import Path

import pytest

from cswm_data.advice import COMMAND, FLAG, option_of
from cswm_rl.cli import VERBS, main, options_of

ROOT = Path(__file__).parents[1]
OWNERS = {
    "cswm_rl/agents": ("agent", "imagine", "collect", "eval"),
    "cswm_rl/downstream": ("transfer",),
    "cswm_rl/evaluation": ("eval",),
    "cswm_rl/planning": ("plan",),
    "cswm_rl/reports": ("report",),
    "cswm_rl/similarity": ("similarity", "browse"),
    "cswm_rl/studies": ("study",),
    "cswm_rl/training": ("train", "import"),
    "data_collection/cswm_data/importers": ("import",),
    "data_collection/cswm_data/exporters": ("export",),
    "data_collection": ("collect", "import"),
    "envs": ("collect",),
}


def messages(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Call) and any(word in ast.unparse(node.func) for word in ("Error", "log.")):
            yield "".join(
                part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)
            )


def test_every_flag_in_a_message_belongs_to_a_verb_of_its_package():
    checked, wrong = 0, []
    for file in (file for root in ("cswm_rl", "data_collection", "envs") for file in (ROOT / root).rglob("*.py")):
        own = next((verbs for folder, verbs in OWNERS.items() if file.is_relative_to(ROOT / folder)), VERBS)
        for message in messages(file):
            named = [verb for command in COMMAND.findall(message) if (verb := command[5:]) in VERBS]
            options = set().union(*map(options_of, (*own, *named)))
            checked += len(flags := FLAG.findall(message))
            wrong += [(file.name, flag) for flag in flags if option_of(flag) not in options]
            assert " True" not in message or "--" not in message, message
    assert checked > 100 and not wrong


@pytest.mark.parametrize("verb", ["eval", "report", "plan", "imagine", "browse"])
def test_shared_advice_keeps_to_the_verbs_own_flags(verb, collect_dots, train_small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = train_small(data := collect_dots(episodes=3), steps=1)
    shutil.move(data, tmp_path)
    assert main([verb, str(run)]) == 1
    said = capsys.readouterr().err
    assert "Put it back" in said and FLAG.findall(said) == ["data"] * (verb == "eval")


def test_a_repeated_flag_is_joined_or_refused(dots, collect_dots, tmp_path, capsys):
    words = ["train", "--data", str(dots), "--steps=1", f"--dataset={collect_dots(seed=1)}", "--out", str(tmp_path)]
    with pytest.raises(SystemExit):
        main([*words, "--steps", "2"])
    assert "--steps 1 and --steps 2 disagree" in capsys.readouterr().err
    assert main(words) == 0 and (tmp_path / "config.json").read_text().count("digest") == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("collect --env Pong --explore 0.5", "--explore"),
        ("collect --env Pong --planes all", "--planes"),
        ("train --data {data} --temperature 0.5", "--temperature"),
        ("train --data {data} --augment-per frame", "--augment-per"),
        ("train --data {data} --window 99999999999999999999", "window"),
        ("export {data} --to minari --out set-v0 --stack 2", "--stack"),
        ("plan {run} --goal reward --moves 3", "--moves"),
        ("eval {run} --same-starts 3", "--same-starts"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(words, cause, dots, dot_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.format(data=dots, run=dot_run).split()) == 1
    assert cause in capsys.readouterr().err


def test_results_print_on_an_ascii_terminal(shell, dot_run, tmp_path):
    shell.options["env"]["PYTHONIOENCODING"] = "ascii"
    assert "Zo\\xeb" in shell("cswm", "eval", shutil.copytree(dot_run, tmp_path / "Zoë")).stdout
