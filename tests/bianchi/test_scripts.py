"""What a script sees: the result's shape, and which work is done again."""

import json
from pathlib import Path

import pytest

import pycore
from pycore.bianchi import FunctionLikelihood, infer, pipeline
from pycore.calibration import CalibrationSettings, calibrate
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.workspace import forget_workspaces
from tests.bianchi.test_evidence import LMAX, settings
from tests.skies import make_sky

QUICK = settings(tolerance=0.1)
WITH_AMPLITUDE = settings(tolerance=0.1, vary_amplitude=True)
FEW_SKIES = CalibrationSettings(skies=10)


@pytest.fixture(scope="module")
def sky():
    return make_sky(16, masked=False)


def pinned(sky, level):
    """Its code is the same at any level."""

    def ln_likelihood(cl, lmin):
        assert lmin == LMAX + 1
        return -(((cl[100] / sky.spectrum[100] - level) / 0.01) ** 2) / 2

    return FunctionLikelihood(ln_likelihood, 100)


def calls_of(monkeypatch, owner, name):
    calls = []
    usual = getattr(owner, name)

    def counted(*arguments):
        calls.append(arguments)
        return usual(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_result_has_the_summarys_names_and_short_forms(sky):
    result = infer(sky, QUICK)
    assert result.left.ln_bayes_factor == result.summary()["left"]["ln_bayes_factor"]
    with pytest.raises(AttributeError, match="no right-handed pattern"):
        _ = result.right

    family = result.models["fixed_decoupled"]
    for part in result, family, result.left:
        assert f"{result.left.ln_bayes_factor:+.2f}" in repr(part)
    for part in family, result.left, result.left.posterior, family.without_pattern:
        assert len(repr(part)) < 160
    assert max(map(len, str(result).splitlines())) <= 100


def test_checkpoint_serves_the_same_function_but_not_a_changed_closure(sky, tmp_path, monkeypatch):
    fits = calls_of(monkeypatch, pipeline, "without_pattern")
    with pycore.keep_checkpoints(tmp_path):
        first = infer(sky, WITH_AMPLITUDE, high_l=pinned(sky, 1.0))
        again = infer(sky, WITH_AMPLITUDE, high_l=pinned(sky, 1.0))
        assert len(fits) == 1
        changed = infer(sky, WITH_AMPLITUDE, high_l=pinned(sky, 1.1))
        assert len(fits) == 2
    assert again.summary() == first.summary()
    ratio = changed.left.posterior.mean("a_s") / first.left.posterior.mean("a_s")
    assert ratio == pytest.approx(1.1, abs=0.005)


def test_checkpoint_does_not_serve_a_function_whose_file_has_changed(sky, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ln_likelihood(cl, lmin):
        return -(((cl[100] / float(Path("power").read_text()) - 1) / 0.01) ** 2) / 2

    means = []
    for level in 1.0, 1.1:
        Path("power").write_text(str(level * sky.spectrum[100]))
        with pycore.keep_checkpoints(tmp_path / "pieces"):
            result = infer(sky, WITH_AMPLITUDE, high_l=FunctionLikelihood(ln_likelihood, 100))
        means.append(result.left.posterior.mean("a_s"))
    assert means[1] / means[0] == pytest.approx(1.1, abs=0.005)


def test_function_need_only_work_where_the_analysis_calls_it(sky, tmp_path):
    high_l = FunctionLikelihood(lambda cl, lmin: {sky.spectrum[100]: 0.0}[cl[100]], 100)
    with pycore.keep_checkpoints(tmp_path):
        assert infer(sky, QUICK, high_l=high_l).has_high_l


def test_p_value_is_paired_only_if_both_or_neither_had_a_high_l_likelihood(sky, tmp_path):
    choices = {"with": pinned(sky, 1.0), "without": None}
    results = {key: infer(sky, WITH_AMPLITUDE, high_l=each) for key, each in choices.items()}
    for calibrated, high_l in choices.items():
        calibration = calibrate(sky, FEW_SKIES, bianchi=WITH_AMPLITUDE, high_l=high_l)
        for inferred, result in results.items():
            folder = tmp_path / f"{calibrated}-{inferred}"
            pycore.write_results(folder, sky, bianchi=result, calibration=calibration)
            summary = json.loads((folder / "summary.json").read_text())
            paired = summary["calibration"]["statistics"]["bianchi_left"]["stands_for"]
            assert bool(paired) == (calibrated == inferred)


def test_skies_of_one_instrument_solve_for_p_once(monkeypatch):
    columns = calls_of(monkeypatch, LowMultipoles, "unit_maps")
    first = make_sky(8, seed=1)
    infer(first, QUICK)
    assert sum(len(indices) for _, indices in columns) == (LMAX + 1) ** 2 - 4

    columns.clear()
    second = pycore.simulate(first, seed=2)
    result = infer(second, QUICK)
    calibration = calibrate(second, FEW_SKIES, bianchi=QUICK)
    assert not columns

    forget_workspaces()
    assert result.summary() == infer(make_sky(8, seed=2), QUICK).summary()
    fresh = calibrate(make_sky(8, seed=2), FEW_SKIES, bianchi=QUICK)
    assert calibration.summary() == fresh.summary()
    assert columns
