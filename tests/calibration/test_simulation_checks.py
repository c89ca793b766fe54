"""What is refused or doubted in the user's own simulations."""

import os

import healpy
import numpy as np
import pytest

from pycore import InputError, galactic_mask
from pycore.simulations.patterns import matching_files
from tests.calibration.simulated import MASK, NSIDE, RMS, both, cmb, job_of, noise, observed, write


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


def test_red_noise_that_the_map_is_too_small_to_show_is_no_fault(probe):
    def with_red_noise(seed):
        return cmb(seed) + noise(seed) + 0.9 * cmb(100 + seed, fwhm=1200.0)

    sky = observed(cmb(0) + noise(0))
    used = probe(sky, [with_red_noise(seed) for seed in range(1, 40)]).simulations
    assert used.mean_power[0].ratio > 1.5
    assert "may not match" in used.caveats[0]


def test_noise_that_vanishes_in_a_wrong_unit_is_named(sky, folder, probe):
    write(folder / "noise_4.fits", 1e-3 * noise(4))
    with pytest.raises(InputError, match=r"simulation \S* \S*noise_4.fits: .* check its unit"):
        probe(sky, both(folder))
    write(folder / "noise_4.fits", 0 * noise(4))
    assert probe(sky, both(folder)).skies == 19


def test_zeros_are_a_gap_if_they_come_from_a_mask_and_not_from_rounding(sky, maps, probe):
    wider = galactic_mask(NSIDE, cut_deg=16)
    with pytest.raises(InputError, match=r"cmb\[1\] lacks values in"):
        probe(sky, [MASK * maps[0], wider * maps[1]])
    assert probe(sky, [np.round(each) for each in maps]).skies == 12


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
