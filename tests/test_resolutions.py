"""The path that real maps take: averaged once on the way in, and searched at two resolutions.

Lowering the two limits from Nside 512 and 128 puts a small map on that path.
"""

import json
import sys

import healpy
import numpy as np
import pytest

import pycore
from pycore import bianchi, dipole, sources
from pycore.calibration import CalibrationSettings, calibrate
from pycore.sky import degrade
from pycore.sources import resolutions
from tests.skies import make_sky

NSIDE = 32
FINEST = 16
DETECTION = 8
BUBBLE = sources.Source(sources.bubble(), 60, 50, 45, 1e-4)


def lower_the_limits(monkeypatch):
    limits = {
        ("FINEST_NSIDE", degrade.FINEST_NSIDE): FINEST,
        ("DETECTION_NSIDE", resolutions.DETECTION_NSIDE): DETECTION,
    }
    for module in [each for name, each in sys.modules.items() if name.startswith("pycore.")]:
        for (name, usual), lowered in limits.items():
            if getattr(module, name, None) == usual:
                monkeypatch.setattr(module, name, lowered)


def make_map():
    return sources.plant(make_sky(NSIDE, fwhm_arcmin=900, rms=20), [BUBBLE])


def analyse(sky):
    model = sources.bubble()
    settings = sources.SearchSettings(
        patch_memory_mb=2, variance_skies=32, information_skies=32, tolerance=0.1
    )
    modulation = dipole.DipoleSettings(lmax=12, spectrum="fixed", target_ess=400, null_skies=20)
    rotation = bianchi.BianchiSettings(
        nside=FINEST, lmax=8, handedness="left", vary_amplitude=False, tolerance=0.05
    )
    searches = {
        "sources": [model],
        "dipole": modulation,
        "bianchi": rotation,
        "source_settings": settings,
    }
    return {
        "sources": sources.search(sky, [model], settings=settings),
        "dipole": dipole.infer(sky, modulation),
        "bianchi": bianchi.infer(sky, rotation),
        "calibration": calibrate(sky, CalibrationSettings(skies=10), **searches),
    }


def test_two_resolutions_and_averaging_give_the_numbers_of_one(monkeypatch, tmp_path):
    # healpy averages the map for the reference, which is then analysed at that one resolution.
    fine = make_map()
    kept = healpy.ud_grade(fine.mask.astype(float), FINEST) == 1
    fine = pycore.Observation.from_arrays(
        fine.data, mask=kept, fwhm_arcmin=900, noise_variance_uK2=fine.noise.variance
    )
    variance = (
        healpy.ud_grade(np.where(fine.mask, fine.noise.variance, 1.0), FINEST)
        / (NSIDE // FINEST) ** 2
    )
    averaged = pycore.Observation.from_arrays(
        healpy.ud_grade(fine.data, FINEST), mask=kept, fwhm_arcmin=900, noise_variance_uK2=variance
    )
    expected = analyse(averaged)
    lower_the_limits(monkeypatch)
    sky = resolutions.Resolutions(fine)
    assert (sky.inverse.instrument.nside, sky.coarse_inverse.instrument.nside) == (
        FINEST,
        DETECTION,
    )
    found = analyse(fine)

    ours, theirs = (each["sources"]["bubble"] for each in (found, expected))
    assert theirs.candidates[0].ln_evidence_ratio > 3
    assert ours.candidates[0].ln_evidence_ratio == pytest.approx(
        theirs.candidates[0].ln_evidence_ratio, abs=0.2
    )
    assert ours.population.ln_bayes_factor == pytest.approx(
        theirs.population.ln_bayes_factor, abs=0.25
    )
    assert found["dipole"].vector.mean(axis=(0, 1)) == pytest.approx(
        expected["dipole"].vector.mean(axis=(0, 1)), abs=0.02
    )
    ours, theirs = (
        each["bianchi"].models["fixed_decoupled"].patterns["left"] for each in (found, expected)
    )
    assert ours.ln_bayes_factor == pytest.approx(theirs.ln_bayes_factor, abs=0.15)
    assert found["calibration"].statistics["sources_bubble"].p.exceeding == 0

    pycore.write_results(tmp_path / "out", fine, calibration=found["calibration"])
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["sky"]["nside"] == NSIDE
    opened = pycore.open_run(tmp_path / "out")
    assert opened.observation.nside == FINEST
    pycore.write_results(tmp_path / "again", opened.observation, calibration=opened.calibration)
