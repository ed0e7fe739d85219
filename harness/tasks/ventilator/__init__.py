"""Kaggle's Ventilator Pressure Prediction: the airway pressure at each step of a breath."""

from harness.data.schema import Columns
from harness.data.task import Task
from harness.tasks.ventilator.apparatus import PRESSURE_GRID
from harness.tasks.ventilator.features import FEATURE_SETS
from harness.tasks.ventilator.simulator import simulate

TASK = Task(
    name="ventilator",
    columns=Columns(
        id="id",
        sequence="breath_id",
        time="time_step",
        signals=("u_in", "u_out"),
        constants=("R", "C"),
        targets=("pressure",),
        unscored="u_out",
    ),
    metric="mae",
    feature_sets=FEATURE_SETS,
    solver="controller",
    synthesiser="breaths",
    grid=PRESSURE_GRID,
    filler=0.0,
    source=(
        "Download them from https://www.kaggle.com/competitions/ventilator-pressure-prediction/data, "
        "or try simulated breaths with `harness run demo`."
    ),
    simulator=simulate,
)
