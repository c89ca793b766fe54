import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

import pycore
from pycore.anomalies import AnomalySettings, Explained, Explanations, OwnStatistic, assess
from pycore.anomalies.settings import SUMMARY_KEYS
from pycore.output.images import as_png
from pycore.output.summary import summarise_results
from pycore.output.verdict import answer
from pycore.significance.results import PValue
from tests.output.test_report import USERS_TEXT, Page

SKIES = 199
UNREACHED = PValue(1 / (SKIES + 1), (0.0, 0.018), 0)
SMALL = PValue(0.03, (0.01, 0.06), 5)
COMMON = PValue(0.5, (0.43, 0.57), 99)


def constant(pixels):
    return 1.0


@pytest.fixture(scope="module")
def sky():
    blank = pycore.Observation.from_arrays(
        np.zeros(12 * 16**2),
        mask=pycore.galactic_mask(16, cut_deg=10),
        fwhm_arcmin=360,
        noise_rms_uK=5,
    )
    return pycore.simulate(blank, seed=1)


@pytest.fixture(scope="module")
def result(sky):
    # A dict's method has this name, which must not confuse the report's template.
    own = OwnStatistic(name="items", function=constant, tail="upper")
    found = assess(sky, AnomalySettings(skies=SKIES, own=[own]))
    explained = Explained(
        title=USERS_TEXT,
        kind="subtracted",
        ln_bayes_factor=None,
        ln_bayes_factor_error=None,
        note="",
        skies=SKIES,
        values=dict.fromkeys(found.statistics, 1.0),
        p_values=dict.fromkeys(found.statistics, UNREACHED),
        joint=SMALL,
    )
    return replace(found, explanations=Explanations({"mine": explained}))


@pytest.fixture(scope="module")
def folder(sky, result, tmp_path_factory):
    path = tmp_path_factory.mktemp("anomalies") / "out"
    pycore.write_results(path, sky, anomalies=result)
    return path


def opening(sky, result, joint, calibration=None):
    result = replace(result, joint_with_scans=joint)
    summary = summarise_results(pycore.Run(sky, {"anomalies": result}))
    summary |= {"failures": {}, "sky": {}}
    return answer(summary | ({"calibration": calibration} if calibration else {}))


def test_summary_has_each_statistic_beside_only_reserved_keys(folder, result):
    summary = json.loads((folder / "summary.json").read_text())["anomalies"]

    assert summary.keys() - SUMMARY_KEYS == result.statistics.keys()
    for name, each in result.statistics.items():
        assert (summary[name]["value"], summary[name]["p_value"]) == (each.value, each.p.value)
    assert "p_value" not in summary["beaten_in_all"]


def test_tables_hold_the_numbers(folder, result):
    table = Table.read(folder / "anomalies.ecsv")
    assert list(table["p_value"]) == [each.p.value for each in result.statistics.values()]

    scans = Table.read(folder / "anomalies_scans.ecsv")
    poles = scans[scans["scan"] == "northern_variance"]
    scan = result.statistics["northern_variance"].scan
    assert list(poles["local_p_value"]) == list(scan.local_p_values)
    assert list(poles["lat_deg"]) == list(scan.directions[:, 1])

    explained = Table.read(folder / "anomalies_explanations.ecsv")
    assert tuple(explained["statistic", "p_value"][-1]) == ("joint", SMALL.value)
    assert "used twice" in explained.meta["caveats"][0]


def test_report_and_screen_say_what_the_numbers_are_not(folder, result):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))

    for text in page.text, " ".join(str(result).split()):
        for words in "chosen after", "no p-value", "used twice", "≲ 0.005", USERS_TEXT:
            assert words in text
    assert "own" not in page.values("id")
    assert "Bayes factor" not in page.text


def test_stored_run_prints_and_draws_the_same(folder, sky, result):
    stored = pycore.open_run(folder).anomalies
    figures = stored.figures(sky)

    assert str(stored) == str(result)
    assert {f"{name}.png" for name in figures} == {p.name for p in folder.glob("anomalies*.png")}
    assert len(figures) == 4
    assert as_png(figures["anomalies_sky"]) == (folder / "anomalies_sky.png").read_bytes()


def test_one_statistic_without_scans_has_only_its_own_figure(sky):
    alone = assess(sky, AnomalySettings(skies=20, statistics="c180"))
    figures = alone.figures(sky)

    assert list(figures) == ["anomalies_null"]
    assert len(figures["anomalies_null"].axes) == 1
    assert "scan" not in str(alone)
    assert "the test for opposed antipodes" in opening(sky, alone, None).headline


@pytest.mark.parametrize(
    ("joint", "words"),
    [(UNREACHED, "more unusual than all 199"), (SMALL, "somewhat unusual"), (COMMON, "does not")],
)
def test_headline_of_anomalies_alone_follows_the_p_value_after_the_scans(sky, result, joint, words):
    said = opening(sky, result, joint)

    assert words in said.headline
    assert "calibrate" not in " ".join(said.sentences)


def calibration_of(*analyses):
    p = {"p_value": 0.07, "p_interval95": (0.0, 0.2), "exceeding": 6}
    statistic = {**p, "title": "it", "quantity": "x", "stands_for": []}
    statistics = {name: {**statistic, "analysis": name} for name in analyses}
    return {"skies": 100, "joint": p, "statistics": statistics}


@pytest.mark.parametrize(
    ("analysis", "words"), [("anomalies", "often do as well"), ("dipole", "somewhat unusual")]
)
def test_calibration_overrules_the_anomalies_only_if_it_counts_them(sky, result, analysis, words):
    assert words in opening(sky, result, SMALL, calibration_of(analysis, "sources")).headline


def test_few_skies_of_a_calibration_do_not_overrule_a_tiny_p_value(sky, result):
    tiny = PValue(3e-4, (0.0, 0.002), 2)
    calibration = calibration_of("anomalies", "sources")
    assert "this map is unusual" in opening(sky, result, tiny, calibration).headline

    supplied = {"cmb": [], "noise": [], "caveats": []}
    said = opening(sky, result, tiny, calibration | {"simulations": supplied})
    assert "often do as well" in said.headline


def test_comparison_has_the_p_values_and_no_bayes_factor(folder, result):
    table = pycore.compare({"one": folder, "other": folder}).table
    values = dict(zip(table["key"], table["value"], strict=True))

    assert values["anomalies.parity.p_value"] == result.statistics["parity"].p.value
    assert values["anomalies.joint.p_value"] == result.joint.value
    assert "anomalies.ln_bayes_factor" not in values
