"""The time and size of the explore and report pages, through the command line.

With no DATA, it simulates the ventilator task at full size: 6 million training rows and 4 million test rows.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("--experiment", default="ventilator-no-pid")
    parser.add_argument("--budget", default="150", help="seconds for the sweep that is reported on")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the home and the pages")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := arguments.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        if arguments.data is None:
            run(folder, "simulate", "ventilator", "--train", 75_450, "--test", 50_300, "--out", "data")
        source = arguments.experiment, "--data", arguments.data.resolve() if arguments.data else "data"
        run(folder, "explore", *source)
        run(folder, "run", *source, "--budget", arguments.budget)
        run(folder, "report")
        for page in sorted(folder.glob("*.html")):
            print(f"{page.name}: {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
