"""The manual's examples run as they are written."""

import re
from pathlib import Path

import pytest
from support import candidates

import harness

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = pytest.mark.usefixtures("without_mlflow")


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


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
