import shutil
from dataclasses import replace

import pytest

from pycore import analyses
from pycore.calibration import CalibrationSettings, calibrate
from pycore.contract import Calibration
from tests.calibration.simulated import MASK, Pixels, cmb, noise, observed, write


@pytest.fixture
def probe(monkeypatch):
    """Calibrates with `Pixels`, and gives the result with the map's and the simulations' values."""
    part = Calibration(statistics=lambda observation, request, seed: [Pixels()])
    toy = replace(analyses.ANALYSES["dipole"], calibration=part)
    monkeypatch.setitem(analyses.ANALYSES, "dipole", toy)

    def run(sky, simulations, **settings):
        return calibrate(sky, CalibrationSettings(**settings), simulations=simulations, dipole=True)

    return run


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
