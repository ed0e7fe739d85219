"""The trials of a report with their intervals, and the sections that compare them."""

import functools
from dataclasses import dataclass

import numpy as np

from harness.learners.neural.learners import SequenceNet
from harness.pages.bootstrap import Bootstrap, Estimate
from harness.pages.charts import BLUE, GREEN, GREY, ORANGE, PURPLE, Chart, Heatmap, Series, span_decades
from harness.pages.page import Section, Table, number
from harness.stacking.outputs import Winner
from harness.sweep.records import IMPORTED, Stack
from harness.sweep.results import Entry, Results

MOST_COMPARED, MOST_CELLS = 25, 120_000_000  # trials that get an interval, and their predictions together
FAMILIES = {"stack": ORANGE, "deep": PURPLE, "tabular": BLUE, "dynamic": GREEN, "baseline": GREY, "your own": "#2aa5b5"}
_FAMILY_OF = {
    "stack": "stack",
    IMPORTED: "your own",
    "constant": "baseline",
    "random": "baseline",
    "ridge": "dynamic",
    "state_space": "dynamic",
}


@dataclass
class Standings:
    results: Results
    stack: Stack

    def __post_init__(self) -> None:
        results = self.results
        self.entries = results.leaderboard()
        self.scored = [entry for entry in self.entries if entry.score is not None]
        self.trials = [entry for entry in self.scored if entry.learner != "stack"]
        self.winner, self.bootstrap = Winner.of_stack(results, self.stack), Bootstrap(results)
        self.judged = results.judged(self.winner.held_out)
        leaders = {self.family(entry): entry for entry in reversed(self.trials)}.values()
        most = min(MOST_COMPARED, MOST_CELLS // results.truth.size)
        self.estimates = {self.stack.id: self.bootstrap.estimate(self.winner.held_out, self.judged)}
        for trial in dict.fromkeys(entry.trial for entry in (*self.trials[:most], *leaders)):
            self.estimates[trial] = self.bootstrap.estimate(
                held_out := results.held_out(trial), results.judged(held_out)
            )
        self.best = self.estimates[self.scored[0].trial]

    @functools.cached_property
    def axis(self) -> str:
        metric = self.results.metric
        return f"{metric.name} ({'higher' if metric.greater_is_better else 'lower'} is better)"

    def family(self, entry: Entry) -> str:
        if entry.learner in _FAMILY_OF or ":" in entry.learner:
            return _FAMILY_OF.get(entry.learner, "your own")
        return (
            "deep"
            if issubclass(self.results.trials[entry.trial].candidate.recipe.learner.load(), SequenceNet)
            else "tabular"
        )

    def is_tied(self, entry: Entry) -> bool:
        return entry.trial in self.estimates and (self.estimates[entry.trial] - self.best).may_be_zero

    def compared(self, name: str, one: str, other_name: str, other: str) -> str:
        """A sentence on two trials' paired difference."""
        difference = self.estimates[one] - self.estimates[other]
        how = (
            "ties with"
            if difference.may_be_zero
            else "beats"
            if self.results.metric.rank(difference.score) < 0
            else "loses to"
        )
        size = number(difference.score, "+#.3g")
        return f"{name} {how} {other_name}: a difference of {size} ({_range(difference, '+#.3g')})."

    def leaderboard(self) -> Section:
        shown = [entry for entry in self.scored if entry.trial in self.estimates]
        rows = []
        for entry in self.scored:
            cells = ["", "", ""]
            if own := self.estimates.get(entry.trial):
                verdict = "best" if entry is self.scored[0] else "tie" if self.is_tied(entry) else "worse"
                gap = f"{number((own - self.best).score, '+#.3g')} ({_range(own - self.best, '+#.3g')})"
                cells = [_range(own, "#.4g"), "" if verdict == "best" else gap, verdict]
            rows.append(
                [entry.trial, entry.description, entry.features, number(entry.score), *cells, f"{entry.seconds:.1f}"]
            )
        header = [
            "Trial",
            "Learner",
            "Features",
            self.results.metric.name,
            "95% interval",
            "Difference from the best",
            "Verdict",
            "Seconds",
        ]
        about = (
            f"Intervals hold 95% of resamples of the {self.bootstrap.unit_count:,} held-out "
            f"{self.bootstrap.unit_name}. "
            "Differences are paired on the same resamples, so they are tighter; one that may be zero is a tie. "
            "Neither includes the luck of a learner's seed."
        )
        scores = {entry.trial: self.estimates[entry.trial] for entry in shown}
        close = {trial: own - self.best for trial, own in list(scores.items())[1:9]}
        charts = [self._dots("Scores", shown, scores, self.axis)]
        if close:
            zero = Series("", [0, 0], [shown[1].title, shown[len(close)].title], "dashes", GREY)
            gaps = self._dots("The nearest, as differences from the best", shown[1:9], close, "0 is a tie")
            charts.append(Chart(gaps.title, [*gaps.series, zero], gaps.x_title, sideways=True))
        return Section(
            "Leaderboard", about, charts, [Table(header, rows, "<<<>>><>", list(map(self.is_tied, self.scored)))]
        )

    def _dots(self, title: str, entries: list[Entry], estimates: dict[str, Estimate], axis: str) -> Chart:
        series = []
        for entry in entries:
            own, family = estimates[entry.trial], self.family(entry)
            span = [own.interval[0]], [own.interval[1]]
            series.append(Series(family, [own.score], [entry.title], "points", FAMILIES[family], span=span))
        scores = np.array([each.score for each in estimates.values()])
        return Chart(title, series, axis, sideways=True, logarithmic=span_decades(scores))

    def grid(self) -> Section:
        best = {(entry.features, entry.method): entry for entry in reversed(self.trials)}
        sets, learners = (
            list(dict.fromkeys(getattr(entry, name) for entry in self.trials)) for name in ("features", "method")
        )
        order = sorted(best, key=lambda cell: self.trials.index(best[cell]))
        shade = [
            [1 - order.index((name, each)) / len(order) if (name, each) in best else np.nan for name in sets]
            for each in learners
        ]
        text = [[number(best[name, each].score) if (name, each) in best else "" for name in sets] for each in learners]
        leaders = list({self.family(entry): entry for entry in reversed(self.trials)}.values())
        leaders.sort(key=self.trials.index)
        charts: list[Chart | Heatmap] = [
            Heatmap(
                "Feature sets by learners: the best of each, darker is better",
                learners,
                sets,
                np.array(shade),
                text,
                "feature set",
            ),
            self._dots(
                "Tabular against deep: the best of each kind",
                leaders,
                {each.trial: self.estimates[each.trial] for each in leaders},
                self.axis,
            ),
        ]
        kinds, about = {self.family(entry): entry.trial for entry in leaders}, ""
        if {"deep", "tabular"} <= kinds.keys():
            about = self.compared("The best net", kinds["deep"], "the best tabular learner", kinds["tabular"])
        return Section("Features and learners", about, charts)

    def stacking(self) -> Section:
        stack, titles = self.stack, {entry.trial: entry.title for entry in self.entries}
        weights = np.zeros(len(stack.members))
        for own in stack.parameters:  # a second layer has no one weight for a trial, so a median's are equal too
            weights[own["members"]] += np.array(own.get("weights", 1 / len(own["members"]))) / len(stack.parameters)
        members, order = [titles[member] for member in stack.members], np.argsort(-weights, kind="stable")
        charts, tables = [], []
        if "models" in stack.parameters[0]:
            models = stack.parameters[0]["models"]
            rows = [
                [
                    each["kind"].replace("_", " "),
                    f"{each['weight']:.2f}",
                    "; ".join(members[stack.parameters[0]["members"][n]] for n in each["subset"]),
                ]
                for each in models
            ]
            tables.append(Table(("Second-layer model", "Weight", "Its trials"), rows, "<><"))
        else:
            bars = Series("", weights[order], [members[n] for n in order], "bars", ORANGE)
            charts.append(Chart("Members and weights", [bars], "weight", sideways=True))
        methods = Series("", list(stack.method_scores.values()), list(stack.method_scores), "points", ORANGE)
        charts.append(Chart("Each method, cross-fitted", [methods], self.axis, sideways=True))
        gain = self.compared("It", stack.id, "the best trial", self.trials[0].trial)
        about = f"The method is {stack.method}, with {len(members)} of the trials. {gain}"
        if stack.method == "single":
            about = (
                f"No combination beats {members[0]} alone. The stack's score also pays for having chosen that trial."
            )
        return Section("The stack", about, charts, tables)


def _range(estimate: Estimate, style: str) -> str:
    return " to ".join(number(end, style) for end in estimate.interval)
