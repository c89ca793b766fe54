"""The whole analysis, from a script and from a config."""

import json

import healpy
import numpy as np
import pytest
from scipy.stats import kstest

import pycore
from pycore.anomalies import AnomalySettings, assess, joint, nulls
from pycore.anomalies.large_angle.kinematic import kinematic_quadrupole
from pycore.anomalies.settings import CLASSIC
from pycore.anomalies.skies import MeasureSet
from pycore.anomalies.statistics import Statistics
from pycore.calibration import CalibrationSettings, calibrate
from pycore.inputs.config import config_of
from pycore.job import Job
from pycore.runtime import checkpoint
from pycore.sky.checks.screening import screened
from pycore.sky.workspace import forget_workspaces
from tests.skies import dirty_sky, make_sky

FEW = {"statistics": ["s_half", "quadrupole", "parity"], "parity_lmax": 12}
SIMULATED = {
    "simulate": {"nside": 16, "galactic_cut_deg": 10},
    "beam": {"fwhm_arcmin": 500},
    "noise": {"rms_uK": 5},
}
ON_EACH_RANK = f"""
import json
from pycore.anomalies import AnomalySettings, assess
from pycore.runtime import ranks
from tests.skies import make_sky

result = assess(make_sky(), AnomalySettings(skies=300, **{FEW}), seed=2)
if ranks.is_root():
    print(json.dumps(result.summary()))
"""


def fresh_maps(sky, count):
    """By healpy, with the sky's beam and noise."""
    rng = np.random.default_rng(5)
    degrees, orders = healpy.Alm.getlm(sky.lmax)
    noise_rms = np.sqrt(np.where(sky.mask, sky.white_variance, 0))
    maps = []
    for _ in range(count):
        real, imaginary = rng.standard_normal((2, degrees.size))
        alm = np.where(orders, (real + 1j * imaginary) / np.sqrt(2), real)
        cmb = healpy.alm2map(alm * np.sqrt(sky.smooth_spectrum[degrees]), sky.nside)
        maps.append(cmb + noise_rms * rng.standard_normal(cmb.size))
    return maps


def values(result):
    return {name: each.value for name, each in result.statistics.items()}


def test_each_p_value_and_the_joint_one_are_uniform_on_fresh_skies():
    sky = screened(make_sky(32, fwhm_arcmin=200))
    statistics = Statistics(sky, AnomalySettings(), seed=0, scans=False)
    fixed = nulls.among_drawn(statistics, AnomalySettings(skies=1000), seed=0).statistics
    assert tuple(each.name for each in fixed.descriptions) == CLASSIC

    maps = np.where(sky.mask, fresh_maps(sky, 100), 0)
    found = []
    for row in MeasureSet(statistics.measures, statistics.instrument).measure_maps(maps):
        anomalies, together = joint.rank_statistics(fixed._replace(values=row), 0)
        found.append([together.value, *(each.p.value for each in anomalies.values())])
    assert min(kstest(each, "uniform").pvalue for each in np.transpose(found)) > 1e-3


def test_two_ranks_give_what_one_does(python):
    done = python("-c", ON_EACH_RANK, ranks=2)
    assert done.returncode == 0, done.stderr
    alone = assess(make_sky(), AnomalySettings(skies=300, **FEW), seed=2)
    assert json.loads(done.stdout) == json.loads(json.dumps(alone.summary()))


def test_more_skies_measure_only_the_new_ones(tmp_path, monkeypatch):
    def run(skies):
        forget_workspaces()
        return assess(make_sky(), AnomalySettings(skies=skies, **FEW))

    def counted(self, maps, **options):
        measured.append(len(maps))
        return measure_maps(self, maps, **options)

    measured = []
    measure_maps = MeasureSet.measure_maps
    with checkpoint.kept_at(tmp_path / "run", has_manifest=False):
        run(300)
        monkeypatch.setattr(MeasureSet, "measure_maps", counted)
        resumed = run(400)
    assert sum(length for length in measured if length > 1) == 100
    assert resumed.summary() == run(400).summary()


def test_maps_that_are_seen_alike_share_their_null_skies(masked_sky, monkeypatch):
    settings = AnomalySettings(skies=50, **FEW)
    first = assess(masked_sky, settings)
    monkeypatch.setattr(nulls, "measure_skies", None)
    second = assess(masked_sky.with_data(1.01 * masked_sky.data), settings)

    assert values(second)["quadrupole"] == pytest.approx(1.01**2 * values(first)["quadrupole"])
    with pytest.raises(TypeError):
        assess(masked_sky, settings, seed=1)


def test_a_coarse_map_skips_some_statistics_and_is_refused_if_it_allows_none():
    sky = make_sky(8)
    names = ["s_half", "local_variance_dipole"]
    result = assess(sky, AnomalySettings(skies=20, statistics=names, beaten_in_all=names))
    assert list(result.statistics) == ["s_half"]
    assert list(result.skipped) == ["local_variance_dipole"]
    assert result.beaten_in_all is None
    assert "goes without local_variance_dipole" in result.caveats[0]
    assert result.joint.value == result.statistics["s_half"].p.value

    with pytest.raises(pycore.InputError, match=r"allows none .* local_variance_dipole: "):
        assess(sky, AnomalySettings(statistics=names[1]))


def test_own_simulations_are_the_null_skies_here_and_under_calibrate():
    sky = dirty_sky()
    maps = fresh_maps(sky, 12)
    settings = AnomalySettings(**FEW)
    result = assess(sky, settings, simulations=maps)
    calibration = calibrate(sky, anomalies=settings, simulations=maps)
    as_the_map = assess(sky.with_data(maps[3]), AnomalySettings(skies=10, scans=False, **FEW))

    assert result.skies == result.scanned_skies == len(result.simulations.cmb) == 12
    assert result.joint == calibration.joint
    assert not calibration.scans
    for name, each in result.statistics.items():
        assert each.p == calibration.statistics[name].p
        assert each.null_values[3] == pytest.approx(as_the_map.statistics[name].value, rel=1e-3)


def test_kinematic_quadrupole_comes_off_the_map_alone(masked_sky):
    moving = masked_sky.with_data(masked_sky.data + kinematic_quadrupole(masked_sky))
    plain = AnomalySettings(skies=10, scans=False, **FEW)
    corrected = plain.model_copy(update={"kinematic_quadrupole": True})
    expected = values(assess(masked_sky, plain))
    assert values(assess(moving, plain)) != pytest.approx(expected, rel=1e-3)
    assert values(assess(moving, corrected)) == pytest.approx(expected, rel=1e-4)

    few = CalibrationSettings(skies=10)
    at_rest = calibrate(masked_sky, few, anomalies=plain).statistics["quadrupole"]
    in_motion = calibrate(moving, few, anomalies=corrected).statistics["quadrupole"]
    assert in_motion.value == pytest.approx(expected["quadrupole"], rel=1e-4)
    np.testing.assert_allclose(in_motion.null_values, at_rest.null_values)


def test_calibrates_simulations_serve_unless_the_section_chooses_its_skies(tmp_path):
    def job(**section):
        tree = {
            "sky": SIMULATED,
            "anomalies": FEW | section,
            "calibrate": {"simulations": {"cmb": "*.fits", "unit": "uK"}},
        }
        return Job.load(config_of(tree, tmp_path / "config.yaml"))

    with pytest.raises(pycore.InputError, match=r"calibrate\.simulations\.cmb"):
        job()
    with pytest.raises(pycore.InputError, match=r"anomalies\.simulations\.cmb"):
        job(simulations={"cmb": "none_*.fits"})

    for number, pixels in enumerate(fresh_maps(make_sky(masked=False), 5)):
        healpy.write_map(tmp_path / f"{number}.fits", pixels)
    assert "5 simulations of your own" in job().costs[0].text
    assert job().run("anomalies").skies == 5
    assert job(skies=20).run("anomalies").simulations is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"statistics": []}, "asks for no statistic"),
        ({"statistics": ["shalf"]}, "s_half"),
        ({"statistics": "parity", "beaten_in_all": ["parity", "c180"]}, "names 'c180'"),
        ({"own": [{"name": "joint", "function": np.var, "tail": "upper"}]}, "is taken"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(pycore.InputError, match=message):
        AnomalySettings(**keys)
