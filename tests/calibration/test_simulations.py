"""The user's own simulations as the null skies."""

import hashlib
import json
import os
import shutil
from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore import InputError, analyses
from pycore.calibration import CalibrationSettings, calibrate
from pycore.calibration.simulations import reader
from pycore.calibration.simulations.measuring import mean_of_others, tasks_for
from pycore.calibration.simulations.patterns import matching_files
from pycore.contract import Calibration, Description, Statistic
from pycore.dipole import DipoleSettings
from pycore.inputs.config import load_config
from pycore.job import Job
from pycore.runtime import checkpoint
from pycore.sky import harmonics
from pycore.sky.checks.screening import screened
from pycore.sky.spectrum import builtin_spectrum
from pycore.sky.windows import gaussian_beam, pixel_window
from tests.skies import dirty_sky, foregrounds

NSIDE = 16
FWHM = 500.0
RMS = 5.0
MASK = pycore.galactic_mask(NSIDE, cut_deg=12)
PROBED = np.flatnonzero(MASK)[::97]


class Pixels(Statistic):
    """Some of a sky's pixels, which show exactly what the statistics were given."""

    descriptions = tuple(Description(f"at{each}", "dipole", "", "µK", "", ()) for each in PROBED)

    def measure(self, sky):
        return sky.pixels[PROBED]


@pytest.fixture
def probe(monkeypatch):
    """Calibrates with `Pixels`, and gives the result with the map's and the simulations' values."""
    part = Calibration(statistics=lambda observation, request, seed: [Pixels()])
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)

    def run(sky, simulations, **settings):
        return calibrate(sky, CalibrationSettings(**settings), simulations=simulations, dipole=True)

    return run


def of_map(result):
    return np.array([each.value for each in result.statistics.values()])


def of_skies(result):
    return np.transpose([each.null_values for each in result.statistics.values()])


def cmb(seed, nside=NSIDE, fwhm=FWHM):
    lmax = 3 * NSIDE - 1
    alm = harmonics.draw_alm(
        builtin_spectrum("planck2018")[: lmax + 1], np.random.default_rng(seed)
    )
    transfer = gaussian_beam(fwhm, lmax) * pixel_window(nside, lmax)
    return healpy.alm2map(healpy.almxfl(alm, transfer), nside)


def noise(seed, nside=NSIDE):
    return np.random.default_rng([1, seed]).normal(0, RMS * nside / NSIDE, 12 * nside**2)


def observed(pixels, **options):
    keywords = {"fwhm_arcmin": FWHM, "noise_rms_uK": RMS, "mask": MASK} | options
    return pycore.Observation.from_arrays(pixels, **keywords)


def write(path, pixels, unit="uK", nest=False, coord="G"):
    values = healpy.reorder(pixels, r2n=True) if nest else pixels
    healpy.write_map(
        path, values, nest=nest, coord=coord, column_units=unit, dtype=float, overwrite=True
    )


@pytest.fixture(scope="module")
def sky():
    return observed(cmb(0) + noise(0))


@pytest.fixture(scope="module")
def maps():
    return [cmb(seed) + noise(seed) for seed in range(12)]


@pytest.fixture(scope="module")
def written(tmp_path_factory, maps):
    folder = tmp_path_factory.mktemp("simulations")
    write(folder / "map.fits", maps[0])
    write(folder / "mask.fits", MASK.astype(float), unit=None)
    for index in range(19):
        write(folder / f"cmb_{index}.fits", 1e-6 * cmb(index), unit="K_CMB", nest=True)
    for index in range(9):
        write(folder / f"noise_{index}.fits", 1e-3 * noise(index), unit="mK")
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "run [1]*")


def both(folder, **keys):
    return {"cmb": folder / "cmb_*.fits", "noise": folder / "noise_*.fits", **keys}


def job_of(folder, simulations, sky="", calibrate=""):
    (folder / "config.yaml").write_text(
        f"sky: {{map: map.fits, mask: mask.fits, beam: {{fwhm_arcmin: {FWHM}}}, "
        f"noise: {{rms_uK: {RMS}}}, {sky}}}\ndipole: {{lmax: 12}}\n"
        f"calibrate: {{simulations: {{{simulations}}}, {calibrate}}}"
    )
    return Job.load(load_config(folder / "config.yaml"))


def test_files_are_paired_in_natural_order_and_the_noise_is_reused(folder, probe, tmp_path):
    job = job_of(folder, "cmb: cmb_*.fits, noise: [noise_*.fits]")
    result = job.run("calibration")
    expected = [(cmb(index) + noise(index % 9))[PROBED] for index in range(19)]
    np.testing.assert_allclose(of_skies(result), expected, atol=1e-9)
    assert "19 simulations of your own, with 9 of noise" in job.costs[-1].text

    result = replace(result, statistics=dict(list(result.statistics.items())[:1]))
    pycore.write_results(tmp_path / "out", job.observation, calibration=result)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())["calibration"]
    last = folder / "cmb_18.fits"
    assert summary["skies"] == 19
    assert summary["simulations"]["cmb"][-1] == {
        "name": str(last),
        "sha256": hashlib.sha256(last.read_bytes()).hexdigest(),
    }
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Of 19 supplied simulations" in page
    assert "reused in turn" in page
    assert pycore.open_run(tmp_path / "out").calibration.simulations == result.simulations


def test_skies_takes_the_first_so_many(folder, probe):
    job = job_of(folder, "cmb: cmb_*.fits, noise: noise_*.fits", calibrate="skies: 10")
    result = job.run("calibration")
    assert result.skies == result.settings.skies == 10
    assert "first 10 of 19" in str(result)


def test_a_silent_header_is_read_as_the_maps_and_one_that_speaks_is_trusted(folder, probe, maps):
    write(folder / "map.fits", 1e-3 * maps[0], unit=None)
    write(folder / "whole_0.fits", 1e-3 * maps[0], unit=None)
    write(folder / "whole_1.fits.gz", maps[1])
    result = job_of(folder, "cmb: whole_*", sky="unit: mK").run("calibration")
    np.testing.assert_allclose(of_skies(result), [maps[0][PROBED], maps[1][PROBED]], atol=1e-9)


def test_a_simulation_that_equals_the_map_gets_its_statistics_whatever_the_foreground():
    sky = dirty_sky(8)
    others = [pycore.simulate(sky, seed=seed) for seed in (2, 3)]
    brighter = sky.data + 2000 * foregrounds(8)["dust"]
    finer = healpy.ud_grade(np.where(sky.mask, sky.data, np.nan), 32)
    searches = {"dipole": DipoleSettings(lmax=12), "sources": [pycore.sources.bubble()]}
    result = calibrate(sky, simulations=[sky.data, brighter, finer, *others], **searches)
    np.testing.assert_allclose(of_skies(result)[:3], [of_map(result)] * 3, rtol=1e-4)
    assert np.all(of_skies(result)[3:] != of_map(result))


@pytest.mark.parametrize(("nside", "fwhm", "error"), [(64, 100.0, 0.02), (16, 400.0, 0.2)])
def test_a_narrower_beam_is_brought_to_the_maps(sky, probe, nside, fwhm, error):
    """A grid gives its own multipoles to 3 Nside only to about a thousandth, near the poles."""
    simulations = {
        "cmb": [cmb(seed, nside, fwhm) + 2.7e6 for seed in (0, 1)],
        "noise": [noise(0), noise(1)],
        "beam": {"fwhm_arcmin": fwhm},
        "smooth_noise": False,
    }
    result = probe(sky, simulations)
    np.testing.assert_allclose(of_skies(result)[0] - 2.7e6, of_map(result), atol=error)


def test_the_noise_is_smoothed_with_the_cmb(probe):
    whole = [cmb(seed, 64, 100.0) + noise(seed, 64) for seed in (0, 1)]
    gains = gaussian_beam(FWHM, 64) / gaussian_beam(100.0, 64)
    gains *= pixel_window(NSIDE, 64) / pixel_window(64, 64)
    smoothed = healpy.alm2map(healpy.almxfl(healpy.map2alm(whole[0], 64), gains), NSIDE)
    simulations = {
        "cmb": [cmb(seed, 64, 100.0) for seed in (0, 1)],
        "noise": [noise(seed, 64) for seed in (0, 1)],
        "beam": {"fwhm_arcmin": 100},
    }
    result = probe(observed(smoothed, noise_rms_uK=1.0), simulations)
    np.testing.assert_allclose(of_skies(result)[0], of_map(result), atol=1e-3)


def test_point_samples_stay_point_samples(probe):
    lmax = 3 * NSIDE - 1
    power = builtin_spectrum("planck2018")[: lmax + 1] * gaussian_beam(FWHM, lmax) ** 2
    alms = [harmonics.draw_alm(power, np.random.default_rng(seed)) for seed in (0, 1)]
    sky = observed(healpy.alm2map(alms[0], NSIDE), pixel_window=False, noise_rms_uK=1.0)
    result = probe(sky, [healpy.alm2map(alm, 64) for alm in alms])
    np.testing.assert_allclose(of_skies(result)[0], of_map(result), atol=1e-3)


def test_a_map_finer_than_the_analyses_averages_its_simulations_under_its_own_mask(
    probe, monkeypatch
):
    for module in ["calibration.battery", "sky.preparation", "sky.checks.screening"]:
        monkeypatch.setattr(f"pycore.{module}.FINEST_NSIDE", NSIDE)
    fine = [cmb(seed, 32) + noise(seed, 32) for seed in (0, 1)]
    mask = np.ones(fine[0].size, bool)
    mask[healpy.nest2ring(32, 4 * healpy.ring2nest(NSIDE, PROBED))] = False
    sky = observed(fine[0], mask=mask, noise_rms_uK=2 * RMS, check_power=False)
    result = probe(sky, [np.where(mask, each, 1e5) for each in fine])
    np.testing.assert_allclose(of_skies(result)[0], of_map(result), atol=1e-9)


def test_a_mask_that_the_checks_widen_is_that_of_the_simulations(probe):
    def masked_and_smoothed(seed):
        sharp = cmb(seed, 32, fwhm=0.0) * healpy.ud_grade(1.0 * MASK, 32)
        return healpy.smoothing(sharp, fwhm=np.radians(FWHM / 60))

    faded = [healpy.ud_grade(masked_and_smoothed(seed), NSIDE) for seed in (0, 1)]
    sky = observed(faded[0], noise_rms_uK=1.0)
    widened = screened(sky).mask
    assert widened.sum() < MASK.sum()
    result = probe(sky, [np.where(widened, each, np.nan) for each in faded])
    np.testing.assert_array_equal(of_skies(result)[0], of_map(result))


class Lazy:
    def __init__(self, maps):
        self.maps = maps
        self.asked = []

    def __len__(self):
        return len(self.maps)

    def __getitem__(self, index):
        self.asked.append(index)
        return self.maps[index]


def test_a_lazy_sequence_makes_each_map_once_but_for_the_first_check(sky, maps, probe):
    lazy = Lazy(np.array(maps))
    np.testing.assert_array_equal(of_skies(probe(sky, lazy)), lazy.maps[:, PROBED])
    assert lazy.asked == [0, *range(12)]


def test_a_resumed_run_reads_only_what_is_new(sky, folder, probe, monkeypatch):
    read = []
    hashed = []

    def spy(name, calls):
        function = getattr(reader, name)
        monkeypatch.setattr(
            reader, name, lambda path, *rest: calls.append(path.stem) or function(path, *rest)
        )

    def run(**keys):
        read.clear()
        hashed.clear()
        with checkpoint.kept_at(folder / "pieces"):
            return of_skies(probe(sky, both(folder, **keys)))

    spy("read_temperature", read)
    spy("_file_sha256", hashed)
    checked = ["cmb_0", "noise_0"]
    first = run()
    assert len(hashed) == len(set(hashed)) == len(read) - len(checked) == 19 + 9

    np.testing.assert_array_equal(run(), first)
    assert (read, hashed) == (checked, [])

    os.utime(folder / "cmb_8.fits")
    np.testing.assert_array_equal(run(), first)
    assert (read, hashed) == (checked, ["cmb_8", "noise_8"])

    before = (folder / "cmb_8.fits").stat()
    write(folder / "cmb_8.fits", 1e-6 * cmb(30), unit="K_CMB", nest=True)
    os.utime(folder / "cmb_8.fits", ns=(before.st_atime_ns, before.st_mtime_ns))
    write(folder / "cmb_19.fits", cmb(19))
    longer = run()
    assert set(read) - set(checked) == {"cmb_8", "cmb_18", "cmb_19", "noise_1", "noise_8"}
    np.testing.assert_allclose(longer[8], (cmb(30) + noise(8))[PROBED], atol=1e-9)
    assert not np.any(run(beam={"fwhm_arcmin": 495}) == longer)


@pytest.mark.parametrize(("count", "noise_count"), [(1000, 300), (20, 0), (21, 3), (9, 9), (40, 1)])
def test_every_sky_is_in_one_task_and_a_task_holds_few_maps_of_noise(count, noise_count):
    tasks = [[index for block in task for index in block] for task in tasks_for(count, noise_count)]
    assert sorted(index for task in tasks for index in task) == list(range(count))
    assert max(len({index % (noise_count or count) for index in task}) for task in tasks) <= 8


@pytest.mark.parametrize("noise_count", [0, 3, 7])
def test_the_mean_of_others_leaves_out_a_sky_and_those_with_its_noise(noise_count):
    values = np.random.default_rng(0).standard_normal((8, 2, 3))
    noises = np.array([-1, *(index % (noise_count or 7) for index in range(7))])
    expected = [values[noises != own].mean(axis=0) for own in noises]
    np.testing.assert_allclose(mean_of_others(noise_count, values), expected)


def test_signals_are_planted_in_pycores_own_skies():
    sky = dirty_sky(8)
    inject = {"skies": 2, "coverage_skies": 1}
    searches = {"dipole": DipoleSettings(lmax=8)}
    simulations = [pycore.simulate(sky, seed=seed) for seed in (2, 3)]
    settings = CalibrationSettings(inject=inject)
    supplied = calibrate(sky, settings, simulations=simulations, **searches)
    drawn = calibrate(sky, settings, **searches)
    assert (supplied.skies, drawn.skies) == (2, 200)
    assert supplied.recoveries["dipole"].threshold == drawn.recoveries["dipole"].threshold


@pytest.mark.parametrize(
    ("simulations", "calibrate", "words"),
    [
        ("cmb: sims/cmb_*.fits", "", "simulations.cmb: no file matches"),
        ("cmb: noise_*.fits, noise: cmb_*.fits", "", "9 maps of the CMB cannot be paired with 19"),
        ("cmb: [cmb_*.fits, ./cmb_3.fits]", "", "cmb_3.fits is given twice"),
        ("cmb: '*_*.fits', noise: noise_*.fits", "", "noise_0.fits is given twice"),
        ("cmb: cmb_*.fits", "skies: 20", "only 19 simulations"),
        ("cmb: cmb_1.fits", "", "takes 2 to"),
        ("cmb: cmb_*.fits, field: Q", "", "set calibrate.simulations.field"),
        ("cmb: cmb_*.fits, unit: uK", "", r"cmb_0.fits: outside the mask its rms is .*\.unit"),
        ("cmb: cmb_*.fits, ordering: ring", "", "cmb_0.fits: the power at l"),
        ("cmb: cmb_*.fits, beam: {fwhm_arcmin: 600}", "", "cannot be sharpened"),
        ("cmb: cmb_*.fits, frame: ecliptic", "", "in the ecliptic frame"),
    ],
)
def test_a_mistake_is_refused_before_the_work(folder, probe, simulations, calibrate, words):
    with pytest.raises(InputError, match=words):
        job_of(folder, simulations, calibrate=calibrate).check()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: os.truncate(path, 9000), "cut short"),
        (lambda path: write(path, np.ones(768)), "has Nside 8"),
        (lambda path: write(path, noise(0), unit=None), "set calibrate.simulations.unit"),
        (lambda path: write(path, noise(0), coord="C"), "equatorial frame"),
    ],
)
def test_every_header_is_checked_before_the_work(folder, probe, spoil, words):
    spoil(folder / "noise_7.fits")
    with pytest.raises(InputError, match=f"noise_7.fits.*{words}"):
        job_of(folder, "cmb: cmb_*.fits, noise: noise_*.fits").check()


def test_a_file_that_is_off_is_named_unless_the_check_is_off(sky, folder, probe):
    write(folder / "cmb_13.fits", 1.6 * cmb(13))
    with pytest.raises(InputError, match=r"cmb_13.fits \+ .*noise_4.fits: the power at l"):
        probe(sky, both(folder))
    assert probe(sky, both(folder, check_power=False)).skies == 19


def test_the_mean_shows_what_no_one_file_does(sky, maps, probe):
    used = probe(sky, maps).simulations
    assert used.caveats == []
    assert used.mean_power[-1].ratio == pytest.approx(1, abs=0.06)
    with pytest.raises(InputError, match="on average, the power at l = 16 to 32"):
        probe(sky, [1.25 * each for each in maps])
    assert "may not match" in probe(sky, [1.16 * each for each in maps]).simulations.caveats[0]


def test_missing_noise_is_refused(probe):
    sky = observed(cmb(0) + 10 * noise(0), noise_rms_uK=10 * RMS)
    with pytest.raises(InputError, match="check its beam, noise"):
        probe(sky, [cmb(1), cmb(2)])


def test_simulations_that_know_the_map_better_than_its_description_pass(maps, probe):
    sky = observed(1.5 * maps[0], check_power=False, check_noise=False)
    simulations = {"cmb": [1.5 * each for each in maps[1:]], "check_power": True}
    assert probe(sky, simulations).simulations.caveats == []


def test_copies_get_a_caveat(sky, maps, probe):
    assert "Only 2 of the 6" in probe(sky, maps[:2] * 3).simulations.caveats[0]


def test_values_are_needed_where_the_map_has_them_or_smoothing_reaches(sky, maps, probe):
    with pytest.raises(InputError, match=r"cmb\[1\] lacks values in 1 of"):
        probe(sky, [maps[0], np.r_[healpy.UNSEEN, maps[1][1:]]])
    masked = [MASK * cmb(seed, fwhm=300.0) for seed in (0, 1)]
    with pytest.raises(InputError, match="lacks values within a beam"):
        probe(sky, {"cmb": masked, "beam": {"fwhm_arcmin": 300}})


def test_a_script_is_told_what_a_sequence_is(sky, maps, probe):
    with pytest.raises(InputError, match="generator is no sequence"):
        probe(sky, (each for each in maps))


def test_a_name_that_exists_is_no_pattern(tmp_path):
    for name in "a[1].fits", "a1.fits", "._a1.fits":
        (tmp_path / name).touch()
    assert matching_files(tmp_path / "a[1].fits", "") == [tmp_path / "a[1].fits"]
    assert len(matching_files(tmp_path / "*.fits", "")) == 2
