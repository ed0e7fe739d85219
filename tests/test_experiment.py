import re

import pytest
from support import candidates, experiment

from harness import InputError
from harness.experiment.loading import BUNDLED, load_experiment, locate

TOP = 'task = "ventilator"\n'
PLAIN = 'learner = "lightgbm"\n'


@pytest.mark.parametrize(
    ("top", "trial", "message"),
    [
        (TOP + "budgte = 3", PLAIN, "budgte: unknown key. Did you mean 'budget'?"),
        (TOP, 'lerner = "lstm"', "trials[1].lerner: unknown key. Did you mean 'learner'?"),
        (TOP + "[simulate]\ntrian = 3", PLAIN, "simulate.trian: unknown key. Did you mean 'train'?"),
        (TOP + "[features.a]\nformula = 3", PLAIN, "features.a.formula: unknown key. Did you mean 'formulas'?"),
        (TOP, 'learner = "lightgmb"', "trials[1].learner: Unknown learner 'lightgmb'. Did you mean 'lightgbm'?"),
        (
            TOP,
            PLAIN + 'features = "notebok"',
            "trials[1].features: Unknown feature set 'notebok'. Did you mean 'notebook'?",
        ),
        (
            TOP,
            PLAIN + "settings.num_leafs = 3",
            "settings.num_leafs: lightgbm has no such setting. Did you mean 'num_leaves'?",
        ),
        (
            TOP,
            PLAIN + "settings.learning_rate = -1",
            "trials[1].settings.learning_rate: Input should be greater than 0",
        ),
        (TOP, PLAIN + 'per = "r"', "trials[1].per: 'r' is not one of the task's constants. Did you mean 'R'?"),
        (TOP, PLAIN + "seconds = 5\nsteps = 5", "trials[1]: seconds cannot be combined"),
        (TOP, 'learner = "absent:Thing"', "Cannot find the module of learner 'absent:Thing'"),
        (TOP + 'budget = "soon"', PLAIN, "budget: write an amount above zero, like 300s"),
        (TOP + "memory = 4", PLAIN, "memory: write an amount above zero, like 500MB"),
        (TOP + "folds = 1", PLAIN, "folds: give a whole number of at least 2"),
        (TOP + 'metric = "mea"', PLAIN, "metric: Unknown metric 'mea'. Did you mean 'mae'?"),
        (TOP + "format = 2", PLAIN, "has format 2"),
        (TOP + '[features.a]\ninclude = "a"', PLAIN + 'features = "a"', "'a' includes itself"),
        (TOP + '[features.a]\nformulas.b = "u_inn"', PLAIN, "features.a.formulas.b: 'u_inn' is not an input"),
        ("", PLAIN, "train or task: one of these keys is required"),
        ("task = ventilator", PLAIN, "is not TOML"),
    ],
)
def test_errors_name_the_file_and_key(home, top, trial, message):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        candidates(experiment(trial, top=top))
    assert str(error.value).startswith("mine.toml")


def test_options_override_the_file_and_are_checked_too():
    file = load_experiment(locate("ventilator"), {"budget": "1.5m", "folds": "4", "memory": "2GiB", "seed": None}).file
    assert (file.budget, file.folds, file.memory, file.seed) == (90, 4, 2 << 30, 0)
    with pytest.raises(InputError, match=r"^--cores"):
        load_experiment(locate("ventilator"), {"cores": 0})
    with pytest.raises(InputError, match="Did you mean 'ventilator'"):
        locate("ventilater")


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.toml")), ids=lambda path: path.stem)
def test_only_the_demo_simulates(path):
    assert bool(load_experiment(path, {}).file.simulate) == (path.stem == "demo")
