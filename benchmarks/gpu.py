"""The competition winners' net on simulated breaths: the harness's training beside a plain notebook loop.

Both get the same features, layers, batch size and epochs, one after the other on one device. Besides the harness's own
source, this needs only torch, NumPy, pyarrow and numba.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare machine need install nothing

from harness.data.sequences import Sequences
from harness.features.sets import Context, FeatureSet
from harness.learners.base import Allowance, Examples, Output, Setup
from harness.learners.neural.learners import Lstm
from harness.learners.neural.training import Training
from harness.tasks.ventilator import TASK
from harness.tasks.ventilator.apparatus import STEPS

LAYERS, LEAST_GAIN = 4, 5
AGREEMENT_BREATHS, MOST_DISAGREEMENT = 200, 0.01  # a seventh of the sensor's step


def simulated(breaths, seed):
    columns = TASK.simulator(breaths, seed)
    inputs = {name: columns[name].astype(float) for name in TASK.columns.inputs}
    data = Sequences.unnamed(
        inputs, np.arange(breaths + 1) * STEPS, columns["u_out"] == 0, columns["pressure"][:, None]
    )
    features = FeatureSet("notebook", dict(TASK.feature_sets["notebook-dummies"]))
    return Examples.of(data, features.matrix(data, TASK.columns.time, Context()), TASK.columns, None)


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.monotonic()


def notebook(train, test, options):
    """The seconds to set up and to train, and the predictions. A DataLoader, all 80 steps, and PyTorch's 32 bits.

    By default those let cuDNN multiply in TF32, which is left on.
    """
    began = now()
    torch.manual_seed(0)
    centre, spread = train.source.mean(axis=0, dtype=float), train.source.std(axis=0, dtype=float) + 1e-9
    x, unseen = (
        torch.tensor((each.source - centre) / spread).float().unflatten(0, (-1, STEPS)) for each in (train, test)
    )
    y, scored = (torch.tensor(each).float().view(-1, STEPS) for each in (train.target, train.scored))
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y, scored), options.batch_size, shuffle=True)
    width = options.width
    recurrent = nn.LSTM(x.shape[2], width, LAYERS, bidirectional=True, batch_first=True)
    readout = nn.Sequential(nn.Linear(2 * width, width), nn.SELU(), nn.Linear(width, 1), nn.Flatten())
    adam = torch.optim.Adam(nn.ModuleList([recurrent, readout]).to(options.device).parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, options.epochs * len(loader))
    # Untimed, so that the first method to run does not pay for loading the kernels.
    readout(recurrent(x[: options.batch_size].to(options.device))[0]).sum().backward()

    started = now()
    for _ in range(options.epochs):
        for batch in loader:
            x, y, scored = (each.to(options.device) for each in batch)
            adam.zero_grad()
            (((readout(recurrent(x)[0]) - y).abs() * scored).sum() / scored.sum()).backward()
            adam.step()
            schedule.step()
    ended = now()
    with torch.no_grad():
        parts = [readout(recurrent(part.to(options.device))[0]).cpu() for part in unseen.split(options.batch_size)]
    return started - began, ended - started, torch.cat(parts).numpy().reshape(-1, 1)[test.scored]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--breaths", type=int, default=75_450)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--batch-size", type=int, default=512)
    parser.add_argument("--optimiser", choices=["muon", "adamw"], default="muon", help="the harness's")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To try the command, add: --device cpu --breaths 1000 --width 32")
    train, test = simulated(options.breaths, 0), simulated(max(options.breaths // 10, AGREEMENT_BREATHS), 1)
    results = {"notebook loop": notebook(train, test, options)}

    settings = Lstm.Settings(
        width=options.width, blocks=LAYERS, residual=False, batch_size=options.batch_size, optimiser=options.optimiser
    )
    setup = Setup("l1", threads=torch.get_num_threads(), device=options.device)
    allowance = Allowance(steps=options.epochs * -(-options.breaths // options.batch_size))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        output, began = Output(Path(folder, "model"), Path(folder, "artifacts")), now()
        training = Training("lstm", train, settings, setup, allowance, output)
        started = now()
        training.run()  # includes capturing the graph and saving the model
        ended = now()
        prediction = Lstm(settings, setup).predict(test.without_labels(), output.model)
        few = test.take(np.arange(len(test)) < AGREEMENT_BREATHS).without_labels()
        on_cpu = Lstm(settings, replace(setup, device="cpu")).predict(few, output.model)
    results["harness"] = started - began, ended - started, prediction

    name = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}: {options.breaths:,} SIMULATED breaths, {options.epochs} epochs\n")
    print("| Method | Set-up | Seconds an epoch | MAE on other breaths |\n| --- | ---: | ---: | ---: |")
    errors = {method: np.abs(result[2] - test.target[test.scored]).mean() for method, result in results.items()}
    for method, (preparing, seconds, _) in results.items():
        print(f"| {method} | {preparing:.1f} s | {seconds / options.epochs:.2f} | {errors[method]:.3f} |")
    gain, disagreement = (
        results["notebook loop"][1] / results["harness"][1],
        np.abs(prediction[: len(on_cpu)] - on_cpu).max(),
    )
    checks = {
        f"{gain:.1f} times faster an epoch; the aim is {LEAST_GAIN}": gain >= LEAST_GAIN,
        "no worse in MAE": errors["harness"] <= errors["notebook loop"],
    }
    if options.device == "cuda":
        checks[f"CPU and GPU predictions differ by at most {disagreement:.1g}"] = disagreement <= MOST_DISAGREEMENT
    print("", *(f"{'Met' if met else 'Missed'}: {check}" for check, met in checks.items()), sep="\n")
    sys.exit(options.device == "cuda" and not all(checks.values()))


if __name__ == "__main__":
    main()
