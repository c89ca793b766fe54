import copy
import json
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

import pycore
from pycore.calibration.results import Searched
from pycore.output.report import render
from pycore.output.results import summarise_analyses
from pycore.output.verdict import answer, findings
from pycore.sources import bubble

STORED = Path(__file__).parent.parent / "stored" / "format-1" / "out"
USERS_TEXT = '<b id="own">Zoë & "co"</b></pre><!-- {{ 1 + 1 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def run():
    """With a record of what was calibrated, as a run has today."""
    run = pycore.open_run(STORED)
    searched = Searched(
        run.observation.data_sha256, (bubble(),), run.dipole.settings, run.bianchi.settings
    )
    return replace(run, calibration=replace(run.calibration, searched=searched))


def summary_of(run):
    return json.loads(json.dumps(run.summary | summarise_analyses(run)))


@pytest.fixture
def summary(run):
    return summary_of(run)


def paired(summary):
    return [
        row.anomaly
        for row in findings(summary)
        if row.statistic and row.ln_bayes_factor is not None
    ]


def with_users_text(summary):
    return summary | {"settings": {USERS_TEXT: [USERS_TEXT]}, "failures": {"sources": USERS_TEXT}}


def test_sections_come_in_order_and_users_text_stays_text(summary):
    page = Page(render(with_users_text(summary), {}))
    assert page.values("id") == [
        "map",
        "sources",
        "dipole",
        "bianchi",
        "inputs",
        "settings",
        "cite",
    ]
    assert page.text.count(USERS_TEXT) == 3
    assert f"{summary['dipole']['ln_bayes_factor']:+.2f}" in page.text
    assert all(
        each["method"] in page.text for each in summary["calibration"]["statistics"].values()
    )


@pytest.mark.parametrize(
    ("exceeding", "words"),
    [(0, "more unusual than all"), (5, "is unusual"), (30, "somewhat"), (300, "by these 4 tests")],
)
def test_headline_follows_the_joint_p_value(summary, exceeding, words):
    summary["dipole"]["ln_bayes_factor"] = summary["bianchi"]["models"]["fixed_decoupled"]["left"][
        "ln_bayes_factor"
    ] = 0
    summary["calibration"]["joint"] |= {"exceeding": exceeding, "p_value": (exceeding + 1) / 1000}
    assert words in answer(summary).headline


def test_report_says_what_was_tested(summary):
    text = Page(render(summary, {})).text
    assert "dipole modulation as a step to ℓ = 6, with the spectrum sampled" in text
    assert (
        "left-handed Bianchi VII_h patterns (fixed decoupled) to ℓ = 8, with a vorticity up to 2e-09"
        in text
    )
    assert "consistent with an isotropic" not in text


def test_p_value_stands_only_beside_its_own_search(run, summary):
    # The run's bubbles are a list of candidates, and its statistic covers the whole sky.
    assert paired(summary) == ["dipole modulation", "left-handed rotation (fixed decoupled)"]
    assert "one bubble anywhere" in [row.anomaly for row in findings(summary)]

    def with_calibrated(**changes):
        searched = replace(
            run.calibration.searched, dipole=run.dipole.settings.model_copy(update=changes)
        )
        return summary_of(replace(run, calibration=replace(run.calibration, searched=searched)))

    assert "dipole modulation" in paired(with_calibrated(target_ess=5000))
    assert "dipole modulation" not in paired(with_calibrated(lmax=7))


def test_calibration_of_another_map_is_refused(run, tmp_path):
    with pytest.raises(pycore.InputError, match="another map"):
        pycore.write_results(
            tmp_path, run.observation.with_data(-run.observation.data), calibration=run.calibration
        )


@pytest.mark.parametrize(
    ("p", "ln_bayes", "explained"), [(0.01, -0.9, True), (0.01, 2.0, False), (0.4, -0.9, False)]
)
def test_small_p_beside_a_negative_ln_b_is_explained(summary, p, ln_bayes, explained):
    summary["calibration"]["statistics"]["dipole"]["p_value"] = p
    summary["dipole"]["ln_bayes_factor"] = ln_bayes
    assert (
        any(note.startswith("For dipole modulation, p") for note in answer(summary).notes)
        == explained
    )


def test_tests_that_tie_are_all_named(summary):
    first, *others, last = summary["calibration"]["statistics"].values()
    for each in others:
        each["exceeding"] = 3
    first["exceeding"] = last["exceeding"] = 0
    assert (
        f"tests for {first['title']} and {last['title']}, where none"
        in answer(summary).sentences[1]
    )
    first["exceeding"] = 1
    assert f"test for {last['title']}, where none" in answer(summary).sentences[1]


def test_without_calibration_only_a_converged_bayes_factor_leads(summary):
    del summary["calibration"], summary["sources"], summary["bianchi"]
    summary["dipole"]["ln_bayes_factor"] = 6.0
    assert answer(summary).headline == "This map gives strong evidence for dipole modulation."
    stalled = copy.deepcopy(summary)
    stalled["dipole"] |= {"converged": False, "shortfalls": ["R-hat is 2"]}
    assert "strong" not in answer(stalled).headline
    assert "must not be used" in answer(stalled).warnings[0]
    assert "R-hat is 2" in render(stalled, {})


@pytest.mark.browser
def test_chromium_shows_every_figure_and_fetches_nothing(tmp_path):
    run = pycore.open_run(STORED)
    run.summary.update(with_users_text(run.summary))
    pycore.write_report(run, tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" width="400" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({
            widths: [...page.images].map(image => image.naturalWidth),
            fetched: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            injected: page.getElementById('own'),
            text: page.body.innerText})"></iframe>"""
    )
    options = (
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        "--disable-background-networking",
    )
    offline = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"
    command = ["chromium", *options, *offline, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    seen = json.loads(
        Page(
            subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        ).text
    )
    assert len(seen["widths"]) == 2 + sum(name.endswith(".png") for name in run.summary["files"])
    assert min(seen["widths"]) > 300
    assert (seen["fetched"], seen["overflow"], seen["injected"]) == ([], 0, None)
    assert USERS_TEXT in seen["text"]
    assert seen["text"].index(answer(summary_of(run)).headline) < 50
