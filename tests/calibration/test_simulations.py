"""The user's own simulations as the null skies."""

import hashlib
import json
import os
from dataclasses import replace

import healpy
import numpy as np
import pytest

import pycore
from pycore.calibration import CalibrationSettings, calibrate
from pycore.dipole import DipoleSettings
from pycore.runtime import checkpoint
from pycore.simulations import reader
from pycore.simulations.measuring import mean_of_others, tasks_for
from pycore.sky import harmonics
from pycore.sky.checks.screening import screened
from pycore.sky.spectrum import builtin_spectrum
from pycore.sky.windows import gaussian_beam, pixel_window
from tests.calibration.simulated import (
    FWHM,
    MASK,
    NSIDE,
    PROBED,
    RMS,
    both,
    cmb,
    job_of,
    noise,
    observed,
    of_map,
    of_skies,
    write,
)
from tests.skies import dirty_sky, foregrounds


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
