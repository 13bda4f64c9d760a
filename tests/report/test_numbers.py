"""Draw jobs, read their pages as a person would, and check every number against the rows.

A number is looked up by the words that stand around it, so one with the wrong class, segment,
window or unit fails as surely as a wrong one. One that no check claims fails too.
"""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import daskshap
from daskshap.report.rendering import _templates
from daskshap.report.tabulating import Table
from tests.quality import tables
from tests.report import reading

NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?"
DATES = r"\d{4}-\d\d-\d\d"
PERIOD = rf"(?:[Ww]eeks? of )?{DATES}(?: to {DATES})?"
ROWS = r"all rows|(?:shop|sex)=\w+"
FAULTS = {
    "nulls": lambda x, rng: x.mask(rng.random(len(x)) < 0.66),
    "unit": lambda x, rng: x * 100,
    "zeros": lambda x, rng: x.mask(rng.random(len(x)) < 0.5, 0),
    "sign": lambda x, rng: -x.abs() - 1,
}


class Job:
    """Its `rows` have their features, labels and values, with a line for each output."""

    def __init__(self, seed):
        import xgboost

        rng = np.random.default_rng(seed)
        self.label = ["tier", "bought", "spent"][seed % 3]
        self.window = "week" if seed % 4 == 3 else "day"
        step = 7 if self.window == "week" else 1
        frame = tables.people(44, int(rng.choice([90, 200])), seed)
        frame["ts"] = tables.START + pd.to_timedelta(frame["day"] * step, "D")
        drifting, *breaking = rng.permutation(["age", "income", "noise"])
        frame[drifting] += frame[drifting].std() * 0.09 * (frame["day"] - 26).clip(0)
        for name, first in zip(breaking, rng.choice([36, 39], 2), strict=True):
            hit = frame["day"].between(first, rng.choice([first + 1, 99]))
            hit &= (frame["shop"] == "west") | (rng.random() < 0.5)
            frame.loc[hit, name] = FAULTS[rng.choice(list(FAULTS))](frame.loc[hit, name], rng)
        kind = xgboost.XGBRegressor if self.label == "spent" else xgboost.XGBClassifier
        training = tables.TRAINING[:3000]
        frame[self.label], truth = (
            x[self.label].replace(dict(zip(tables.CLASSES, range(3), strict=True))).astype(float)
            for x in (frame, training)
        )
        self.model = kind(n_estimators=12, max_depth=3).fit(training[tables.FEATURES], truth)
        explainer = daskshap.Explainer(self.model)
        options = {"by": ["shop", "sex"], "label": self.label, "window": self.window}
        self.results = daskshap.summarize(frame, explainer, "ts", interactions=True, **options)
        self.frame, self.unit = frame, self.results.manifest["unit"]
        self.values = explainer(frame)
        self.pairs = explainer.interactions(frame)

    def chosen(self, words):
        """The rows that the words name. They must name both a segment and a period."""
        segment, period = re.search(ROWS, words)[0], re.search(PERIOD, words)[0]
        assert period.lower().startswith("week") == (self.window == "week")
        days = pd.to_datetime(re.findall(DATES, period), utc=True)
        return (self.frame["ts"].between(days[0], days[-1]) & self.in_segment(segment)).to_numpy()

    def in_segment(self, segment):
        column, _, value = segment.partition("=")
        return self.frame[column] == value if value else self.frame["day"] >= 0

    def of_class(self, array, words):
        assert self.unit in words
        return (
            array[..., int(re.search(r"class (\d)", words)[1])] if self.label == "tier" else array
        )

    def attributions(self, words):
        return pd.DataFrame(self.of_class(self.values.values, words), columns=tables.FEATURES)

    def metric(self, name, words):
        rows = self.frame[self.chosen(words)]
        truth, inputs = rows[self.label], rows[tables.FEATURES]
        if self.label == "spent":
            errors = self.model.predict(inputs) - truth
            found = {"rmse": np.sqrt((errors**2).mean()), "bias": errors.mean()}
            return (found | {"label mean": truth.mean(), "mean label": truth.mean()})[name.lower()]
        assert ("all classes" in words) == (self.label == "tier")
        chances = self.model.predict_proba(inputs)
        if name == "AUC":
            own = chances if self.label == "tier" else chances[:, 1]
            return roc_auc_score(truth, own, multi_class="ovr")
        return log_loss(truth, chances) if name.lower() == "log loss" else truth.mean()


def agrees(shown, true, slack=0):
    """To the digits that are shown."""
    digits, _, power = shown.replace(",", "").rstrip("%").partition("e")
    scale = 10.0 ** int(power or 0) / (100 if shown.endswith("%") else 1)
    step = 10.0 ** -len(digits.partition(".")[2]) * scale
    if not shown.endswith("%"):  # whose zeros at the end are left out
        step = min(step, abs(true) / 10)
    assert abs(float(digits) * scale - true) <= 0.51 * step + slack + 1e-6, (shown, true)


def check_cell(job, title, heading, name, cell, words):
    """`words` are those of the caption, the heading, the line's name and the cell."""
    shown = re.findall(NUMBER, re.sub(r"\(.*", "", cell))
    if title == "Attributions":
        own = job.attributions(words)[name][job.chosen(words)]
        true = {"Mean size": own.abs().mean(), "Mean": own.mean(), "Standard deviation": own.std()}
        agrees(shown[0], true[heading], 1e-3 * own.std())
    elif title == "The strongest pairs":
        a, b = (tables.FEATURES.index(each) for each in name.split(" × "))
        agrees(
            shown[0], np.abs(job.of_class(job.pairs.values, words)[job.chosen(words), a, b]).mean()
        )
    elif heading in ("Rows", "Labelled"):
        words += " all rows" * (title == "The latest windows")
        assert cell == f"{job.chosen(words).sum():,}"
    elif heading == "Mean output":
        agrees(shown[0], job.of_class(job.values.model_output, words)[job.chosen(words)].mean())
    elif heading == "Top feature's mean size":
        sizes = job.attributions(words)[job.chosen(words)].abs().mean()
        assert cell.startswith(f"{sizes.idxmax()}:")
        agrees(shown[0], sizes.max())
    elif heading == "Highest score":
        lines = job.results.drift().fillna({"segment": "all rows"})
        lines = lines[lines["window"] == pd.Timestamp(re.search(DATES, name)[0], tz="UTC")]
        if job.label == "tier":
            lines = lines[lines["output_name"] == re.search(r"class (\d)", words)[1]]
        own = (lines["segment"] == re.search(ROWS, words)[0]) & (
            lines["feature"] == cell.split(":")[0]
        )
        agrees(shown[0], lines["score"].max())
        assert lines.loc[own, "score"].item() == lines["score"].max()
    else:
        agrees(shown[0], job.metric(heading, words), 0.003 * (heading == "AUC"))


def check_tables(job, main):
    checked = 0
    for table in main.iter("table"):
        title, scope = table[0].text.strip(), reading.text(table[0][0])
        if title in (
            "Libraries",
            "This run",
            "Checks",
            "Kinds",
            "The worst slices",
            "Unseen labels",
        ):
            continue  # these are not of the rows, or are of samples
        headings, *lines = ([reading.text(x) for x in line] for line in table.iter("tr"))
        for name, *cells in lines:
            if title == "Nulls":
                if name != "none":
                    nulls = job.frame[name][job.chosen(scope)].isna()
                    assert cells[0] == f"{nulls.sum():,}"
                    agrees(cells[1], nulls.mean())
                continue
            for heading, cell in zip(headings[1:], cells, strict=True):
                if re.search(r"\d", cell):
                    words = f"{cell} {name} {heading} {scope}"
                    check_cell(job, title, heading.split(" (")[0], name, cell, words)
                    checked += 1
    return checked


def check_input(job, found):
    """What was expected is the monitor's forecast, which no table has."""
    own = job.frame[found["name"]][job.chosen(found["scope"])]
    known = own.dropna()
    # A value's own statistic is the one that broke: its size, or else its arcsinh.
    is_of_size = "size" in found["what"] or (incident_signal(job, found) == "scale")
    typical = (
        np.exp(np.log(known[known != 0].abs()).mean())
        if is_of_size
        else np.sinh(np.arcsinh(known).mean())
    )
    true = {
        "is null in": own.isna().mean(),
        "is 0 in": (known == 0).mean(),
        "is negative in": (known < 0).mean(),
        "has one and the same value in about": known.value_counts(normalize=True).max(),
    }
    agrees(found["now"], true.get(found["what"], typical), 0.05 * ("about" in found["what"]))
    if found["span"]:
        low, high = found["span"].split(" to ")
        agrees(low, known.min())
        agrees(high, known.max())


def incident_signal(job, found):
    alerts, sentence = job.results.drift().query("alert"), found[0].partition(": ")[2]
    return alerts.loc[alerts["reason"].str.startswith(sentence), "signal"].iloc[0]


def check_impact(job, found, incident):
    frame, monitor = job.frame, job.results._own_monitor
    segment = re.search(ROWS, found["scope"])[0]
    alerts = monitor.alerts.query("incident == @incident.id and is_placed")
    alerts = alerts[alerts["segment"] == segment.removeprefix("all rows")]
    alerts = alerts.assign(window=pd.to_datetime(alerts["start"], unit="us", utc=True))
    assert alerts["window"].nunique() == int(found["windows"] or 1)
    named = frame["ts"][job.chosen(found["scope"])]
    assert (named.min(), named.max()) == (alerts["window"].min(), alerts["window"].max())
    before = frame["ts"][frame["ts"] < incident.first_window].unique()[-7:]
    if incident.kind == "drift":
        before = pd.to_datetime(monitor.drift.reference.windows, unit="us", utc=True)
    amounts = re.findall(rf"({NUMBER}) \((.*?)\)", found["amounts"])
    assert len(amounts) == (3 if job.label == "tier" else 1)
    for shown, words in amounts:
        values, shifts = job.attributions(words)[job.in_segment(segment)], []
        for window, own in alerts.groupby("window"):
            movers = {*own["feature"], *own["echoes"].sum()}
            assert movers <= {*incident.features, *incident.echoes}
            means = values[list(movers)].sum(axis=1).groupby(frame["ts"]).agg(["sum", "size"])
            now, past = (means.loc[x].sum() for x in ([window], before))
            shifts.append(now["sum"] / now["size"] - past["sum"] / past["size"])
        agrees(shown, np.mean(shifts))
        if job.label != "tier" or f"class {incident.worst_output}" in words:
            agrees(shown, incident.output_shift)


def check_sentences(job, element, incident=None):
    """Returns the kinds of sentence that it has."""
    scope = rf"(?P<scope>{PERIOD}, (?:{ROWS})[^:]*): "
    metric = "(?P<name>AUC|RMSE|log loss|mean label)"
    several = " all classes" * (job.label == "tier")

    def of_metric(found, *more):
        agrees(found["now"], job.metric(found["name"], " ".join([found["scope"], *more])), 0.003)

    def of_decline(found):
        of_metric(found)
        later = found["later"] + " all rows" + several
        agrees(found["last"], job.metric(found["name"], later), 0.003)

    checks = {
        "input": (
            scope + rf"(?P<name>[a-z]+) (?P<what>[a-z0 :]+?) (?P<now>{NUMBER})(?: of [a-z ]+)?, "
            rf"(?:where|against) {NUMBER}"
            rf"(?: was expected; it spans (?P<span>{NUMBER} to {NUMBER}))?",
            lambda found: check_input(job, found),
        ),
        "impact": (
            rf"In (?P<scope>(?:{ROWS}), {PERIOD}), \w+ moves? the mean output by (?P<amounts>.*?)"
            r"(?:, on average over (?P<windows>\d+) \w+)?, against",
            lambda found: check_impact(job, found, incident),
        ),
        "performance": (
            scope + rf"The {metric} is (?P<now>{NUMBER}), where {NUMBER} was",
            lambda found: of_metric(found, several),
        ),
        "standing": (
            rf"The {metric} is (?P<now>{NUMBER}) ± {NUMBER} \((?P<scope>.*?)\)",
            of_metric,
        ),
        "decline": (
            rf"The {metric} has gone from (?P<now>{NUMBER}) \((?P<scope>.*?)\) to "
            rf"(?P<last>{NUMBER}) \((?P<later>.*?)\)",
            of_decline,
        ),
    }
    kinds = set()
    for sentence in (reading.text(x) for x in element.iter() if x.tag in ("p", "summary")):
        for kind, (pattern, check) in checks.items():
            for found in re.finditer(pattern, sentence):
                check(found)
                kinds.add(kind)
            sentence = re.sub(pattern, "", sentence)
        assert not re.search(r"\d\.\d|\d%(?! of the points)", sentence), sentence
    return kinds


def check(seed):
    job = Job(seed)
    main, kinds = reading.of(job.results), set()
    assert check_tables(job, main) > 100
    incidents = {f"incident-{x.id}": x for x in job.results.incidents().itertuples()}
    for part in main:
        if part.get("id") != "incidents":
            kinds |= check_sentences(job, part)
    for card in (x for x in main.iter() if x.get("id") in incidents):
        kinds |= check_sentences(job, card, incidents.pop(card.get("id")))
    assert not incidents
    return kinds | set(job.results.incidents()["kind"])


def test_three_classes_and_their_incidents():
    assert check(0) >= {"input", "impact", "standing"}


@pytest.mark.slow
def test_any_job():
    kinds = set().union(*map(check, range(1, 13)))
    assert kinds >= {"input", "impact", "standing", "performance", "decline", "drift"}


def test_a_bare_number_cannot_be_printed():
    with pytest.raises(TypeError, match="does not say what it is of"):
        _templates().from_string("{{ shift }}").render(shift=np.float32(0.361))
    with pytest.raises(TypeError, match="does not say what it is of"):
        _ = Table("Shifts", ["Feature", "Shift"], [["wind", 0.361]]).texts
