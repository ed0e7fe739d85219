"""The manual's examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from support import DOCS, candidates, example

import harness
from harness.cli import app

pytestmark = pytest.mark.usefixtures("without_mlflow")


def test_the_python_example(home):
    names = {}
    exec(example("commands.md", "python"), names)
    assert len(names["predictions"]) == 50 * 80


def test_the_example_on_own_data(home):
    names = {}
    exec(example("your-data.md", "python"), names)
    assert names["result"].test_score.score < 0.1


def test_the_experiment_example(home):
    Path("example.toml").write_text(example("experiments.md", "toml"))
    assert len(candidates(Path("example.toml"))) == 6


def test_the_net_example_and_its_settings(home):
    Path("example.toml").write_text(example("nets.md", "toml"))
    settings = candidates(Path("example.toml"))[0].recipe.settings
    assert settings["kernels"] == [3, 5, 9]
    assert [name for name in settings if f"`{name}`" not in (DOCS / "nets.md").read_text()] == []


def test_the_extension_example(recordings):
    Path("mine.py").write_text(example("extending.md", "python"))
    Path("example.toml").write_text(example("extending.md", "toml"))
    assert harness.run("example.toml").stack.scores.overall < 5


def test_the_example_of_several_sensors(home):
    random, second = np.random.default_rng(0), np.arange(100)
    labels = pd.DataFrame({"person": np.repeat([1, 2, 3, 4], 100), "second": np.tile(second, 4)})
    labels = labels.assign(
        activity=random.choice(["fall", "walk"], 400), room=np.where(labels.second < 50, "den", "hall")
    )
    wrist = labels.loc[labels.index.repeat(4)].assign(second=lambda each: each.second + np.tile(np.arange(4) / 4, 400))
    wrist = wrist[["person", "second"]].assign(x=(wrist.activity == "fall") + random.normal(0, 0.1, len(wrist)))
    labels[:300].to_csv("labels.csv", index=False)
    labels[340:360].drop(columns="room").to_csv("steps.csv", index=False)
    for part in ("train", "test"):
        wrist.to_csv(f"wrist_{part}.csv", index=False)
        pd.DataFrame({"person": [1, 2, 3, 4], "opened": 0, "closed": 50, "door": "den"}).to_csv(
            f"doors_{part}.csv", index=False
        )
    Path("example.toml").write_text(example("sensors.md", "toml") + "steps = 10")
    assert harness.run("example.toml").test_score.score < 0.2


def test_the_notebook_finds_kaggles_data_and_runs(home, breaths, monkeypatch):
    import nbclient
    import nbformat

    shutil.copytree(breaths, home / "input/competitions/ventilator-pressure-prediction")
    monkeypatch.setenv("KAGGLE_INPUT", str(home / "input"))
    monkeypatch.setenv("HARNESS_BUDGET", "20s")
    notebook = nbclient.execute(nbformat.read(DOCS.parent / "notebooks/ventilator.ipynb", 4), cwd=home, timeout=200)
    assert "input/competitions" in notebook.cells[3].outputs[0].text
    assert harness.score("submission.csv", breaths / "answers.csv").score < 3
    assert {path.name for path in home.glob("*.html")} == {"explore.html", "report.html"}


PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def test_every_command_in_the_manual_is_one_that_the_program_accepts():
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]
    lines = re.findall(r"^harness (.*)", "".join(blocks), re.MULTILINE)
    assert len(lines) > 15
    program = typer.main.get_command(app)
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        assert program.commands[name].make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
