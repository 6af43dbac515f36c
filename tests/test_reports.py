import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright

import cswm_rl
from cswm_data.schema import to_json
from cswm_envs.errors import InputError
from cswm_rl.studies.results import Results, Run

HOSTILE = "=1+1 <img src=x onerror=\"document.title='run'\"> $\\bad$ {{7*7}}"


def report(path, out, **options):
    return cswm_rl.report(cswm_rl.ReportConfig(path, out, **options))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page away from its figures, and checks that it needs nothing else."""
    page, troubles = browser.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url.endswith("alone.html") or troubles.append(request.url))

    def show(path):
        (tmp_path / "sent").mkdir()
        page.goto(shutil.copy(path, tmp_path / "sent" / "alone.html").as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        return page

    yield show
    assert not troubles


@pytest.fixture
def study(tmp_path):
    runs = [
        Run({"variant": name, "num_objects": count}, seed, {"eval.a": count + seed, "eval.b": count * seed}, {}, {})
        for name in (HOSTILE, "_plain")
        for count in (2, 5)
        for seed in range(3)
    ]
    (tmp_path / "study.json").write_text(to_json(Results(HOSTILE, HOSTILE, ["eval.a", "eval.b"], "eval.b", runs)))
    return tmp_path


def test_a_runs_slider_moves_through_time(dot_run, opened, tmp_path):
    page = opened(report(dot_run, tmp_path / "run.html"))
    assert page.locator("h2").all_inner_texts() == ["Slots", "Predictions", "Scores", "Training"]
    page.get_by_label("Time").fill("7")
    assert page.locator(".animation img:visible").get_attribute("alt") == "Step 7"
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("document.querySelector('output').value !== '7'")


def test_users_text_stays_text(study, opened):
    page = opened(report(study, None))
    assert page.title() == f"Study: {HOSTILE}" and page.get_by_role("cell", name=HOSTILE, exact=True).count() > 1


def test_figures_are_saved_with_their_data(study):
    report(study, None)
    for name in ("against-variant", "against-num_objects", "correlations"):
        assert (study / "report-figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    rows = list(csv.DictReader((study / "report-figures" / "against-variant.csv").read_text().splitlines()))
    assert (rows[0]["variant"], float(rows[0]["mean"])) == (f"'{HOSTILE}", 3)
    assert float(rows[0]["margin"]) == pytest.approx(4.303 / 3**0.5, rel=1e-3)


def test_a_buffers_report_counts_and_is_not_replaced_unasked(pong, videos, tmp_path):
    page, figures = report(pong, tmp_path / "page.html"), tmp_path / "page-figures"
    assert sum(int(row["count"]) for row in csv.DictReader((figures / "action.csv").read_text().splitlines())) == 900
    with pytest.raises(InputError, match="--overwrite"):
        report(videos, page)
    (figures / "mine.txt").write_text("kept")
    assert "no actions" in report(videos, page, overwrite=True).read_text()
    assert (figures / "mine.txt").exists() and not (figures / "action.csv").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "simclr", "holdout": 0},
        {"looks": 2},
        {"encoder": "small", "slot_attention": "maps", "embedding_dim": 1},
    ],
)
def test_every_kind_of_run_has_a_report(dots, train_small, options):
    text = report(train_small(dots, steps=2, **options), None).read_text()
    assert 'class="animation"' in text and ("Predictions" in text) == ("objective" not in options)
