"""The package works away from its checkout. Its dependencies come from the running environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

CHECKOUT = Path(__file__).parents[1]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(source, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for folder in ("harness", "experiments"):
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", cwd=copy)  # by way of the source distribution
        requirement = next(copy.glob("dist/*.whl"))
    else:
        git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            call(*git, *arguments)
        requirement = f"git+{copy.as_uri()}"
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        requirement,
    )
    shutil.rmtree(copy)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(
        sys.executable, "-c", "from harness.experiment.loading import BUNDLED; print(BUNDLED)", **options
    )
    if source == "git":  # the same files as the wheel's, which is run in full
        assert "SIMULATED" in call(site / "bin/harness", "run", "demo", "--dry-run", **options)
        return
    assert "SIMULATED" in call(
        site / "bin/harness", "run", "demo", "--budget", "30s", "--submission", "out.csv", **options
    )
    assert call(site / "bin/harness", "explore", "demo", **options).startswith("Wrote")
    assert len(pd.read_csv(tmp_path / "out.csv").dropna()) == 300 * 80
