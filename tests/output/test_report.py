import json
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

import pycore
from pycore.calibration import CalibrationSettings, calibrate
from pycore.output.report import render
from pycore.output.run import PRESENTATIONS
from pycore.output.summary import summarise_results
from pycore.output.verdict import answer, rows
from pycore.sources import SearchSettings, bubble
from pycore.sources.results import SearchResult

STORED = Path(__file__).parent.parent / "stored" / "format-1" / "out"
USERS_TEXT = '<b id="own">Zoë & "co"</b></pre><!-- {{ 1 + 1 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def run():
    """Its bubbles are a list of candidates, and its calibration is of today."""
    old = pycore.open_run(STORED)
    calibration = calibrate(
        old.observation,
        CalibrationSettings(skies=12),
        sources=[bubble()],
        source_settings=SearchSettings(information_skies=16),
        dipole=old.dipole.settings,
        bianchi=old.bianchi.settings,
    )
    return with_results(
        old, bianchi=replace(old.bianchi, has_high_l=False), calibration=calibration
    )


def with_results(run, **results):
    merged = {**run.results, **results}
    return replace(run, results={name: each for name, each in merged.items() if each is not None})


def with_dipole_settings(run, **changes):
    settings = run.dipole.settings.model_copy(update=changes)
    return with_results(run, dipole=replace(run.dipole, settings=settings))


def summary_of(run):
    own = {key: value for key, value in run.summary.items() if key not in PRESENTATIONS}
    return json.loads(json.dumps(own | summarise_results(run)))


def finding(summary, key):
    return next(each for each in summary["findings"] if each["key"] == key)


@pytest.fixture
def summary(run):
    return summary_of(run)


def paired(summary):
    return [
        row.anomaly for row in rows(summary) if row.statistic and row.ln_bayes_factor is not None
    ]


def with_users_text(summary):
    return summary | {"settings": {USERS_TEXT: [USERS_TEXT]}, "failures": {"sources": USERS_TEXT}}


def test_sections_come_in_order_and_users_text_stays_text(run, summary):
    page = Page(render(run, with_users_text(summary), []))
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
    for key in "dipole", "bianchi.models.fixed_decoupled.left":
        finding(summary, key)["ln_bayes_factor"] = 0
    summary["calibration"]["joint"] |= {"exceeding": exceeding, "p_value": (exceeding + 1) / 1000}
    assert words in answer(summary).headline


def test_report_says_what_was_tested(run, summary):
    text = Page(render(run, summary, [])).text
    assert "dipole modulation as a step to ℓ = 6, with the spectrum sampled" in text
    assert (
        "left-handed Bianchi VII_h patterns (fixed decoupled) to ℓ = 8, "
        "with a vorticity up to 2e-09" in text
    )
    assert "consistent with an isotropic" not in text


def test_p_value_stands_only_beside_its_own_search(run, summary):
    # The run's bubbles are a list of candidates, and its statistic covers the whole sky.
    assert paired(summary) == ["dipole modulation", "left-handed rotation (fixed decoupled)"]
    assert "one bubble anywhere" in [row.anomaly for row in rows(summary)]

    assert "dipole modulation" in paired(summary_of(with_dipole_settings(run, target_ess=5000)))
    assert "dipole modulation" not in paired(summary_of(with_dipole_settings(run, pivot=7)))
    with_high_l = with_results(run, bianchi=replace(run.bianchi, has_high_l=True))
    assert paired(summary_of(with_high_l)) == ["dipole modulation"]


def test_caveats_without_a_verdict_reach_the_report(run):
    found = run.sources["bubble"]
    too_strong = replace(found.candidates[0], amplitude=1e-4, ln_evidence_ratio=5.0)
    listed = replace(found, candidates=(too_strong, *found.candidates[1:]))
    summary = summary_of(with_results(run, sources=SearchResult(bubble=listed)))
    assert finding(summary, "sources.bubble")["ln_bayes_factor"] is None
    assert any("outside the prior" in note for note in answer(summary).notes)


def test_report_cites_with_arxiv_numbers_that_the_manual_lists(run, summary):
    links = [each for each in Page(render(run, summary, [])).values("href") if "arxiv" in each]
    references = (Path(__file__).parents[2] / "docs" / "references.md").read_text(encoding="utf-8")
    assert {"1210.2725", "1902.10155", "1303.3409"} <= {link.split("/abs/")[1] for link in links}
    assert [link for link in links if link not in references] == []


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
    finding(summary, "dipole")["ln_bayes_factor"] = ln_bayes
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


def test_without_calibration_only_a_converged_bayes_factor_leads(run):
    strong = replace(run.dipole.bayes_factors, ln_values=(6.0, 6.0, 6.0))
    alone = replace(run, results={"dipole": replace(run.dipole, bayes_factors=strong)})
    headline = answer(summary_of(alone)).headline
    assert headline == "This map gives strong evidence for dipole modulation."

    stalled = with_results(alone, dipole=replace(alone.dipole, shortfalls=("R-hat is 2",)))
    summary = summary_of(stalled)
    assert "strong" not in answer(summary).headline
    assert "must not be used" in answer(summary).warnings[0]
    assert "R-hat is 2" in render(stalled, summary, [])


@pytest.mark.browser
def test_chromium_shows_every_figure_and_fetches_nothing(tmp_path):
    run = pycore.open_run(STORED)
    run.summary.update(with_users_text(run.summary))
    pycore.write_report(run, tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" width="400" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({
            widths: [...page.images].map(image => image.naturalWidth),
            fetched: this.contentWindow.performance.getEntriesByType('resource')
                .map(entry => entry.name),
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
    stored_figures = [name for name in run.summary["files"] if name.endswith(".png")]
    later_figures = ["sky_map.png", "sky_power.png", "bubble_cutouts.png"]
    assert len(seen["widths"]) == len(stored_figures + later_figures)
    assert min(seen["widths"]) > 300
    assert (seen["fetched"], seen["overflow"], seen["injected"]) == ([], 0, None)
    assert USERS_TEXT in seen["text"]
    assert seen["text"].index(answer(summary_of(run)).headline) < 50
