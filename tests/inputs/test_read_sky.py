"""`pycore.read_sky` gives what a config's `sky` section does."""

import json
from pathlib import Path

import healpy
import numpy as np
import pytest

import pycore
from pycore.inputs.config import load_config
from pycore.inputs.observe import observe
from pycore.runtime.identity import fingerprint
from tests.inputs.files import DATA, DL, ELL, USUAL_KEYS, write

BEAM = healpy.gauss_beam(np.radians(15), ELL[-1])
KEEP = pycore.galactic_mask(8, cut_deg=15)
HITS = 100 / pycore.scan_variance(8, contrast=4)
FILES = {
    "mask": "mask.fits",
    "beam": {"file": "beam.txt"},
    "noise": {"hits_map": "hits.fits", "sigma0_uK": 30},
    "spectrum": "spectrum.txt",
}
PLACE = {"lon_deg": 40, "lat_deg": 50}
ANOMALIES = {
    "sources": [{"model": "texture", "size_deg": 20, "amplitude": 1e-4, **PLACE}],
    "modulation": {"amplitude": 0.3, "lmax": 16, **PLACE},
    "pattern": {
        "handedness": "left",
        "omega_m": 0.3,
        "omega_lambda": 0.2,
        "x": 0.6,
        "vorticity": 1e-9,
    },
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds the files, and is the working directory."""
    write(tmp_path / "map.fits", healpy.reorder(DATA / 1e3, r2n=True), "mK", nest=True)
    write(tmp_path / "mask.fits", KEEP, "")
    write(tmp_path / "hits.fits", HITS, "", column_names=["N_OBS"])
    write(tmp_path / "rms.fits", 0.03 / np.sqrt(HITS), "mK")
    np.savetxt(tmp_path / "beam.txt", np.c_[ELL, BEAM])
    np.savetxt(tmp_path / "spectrum.txt", np.c_[ELL, DL])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def from_config(folder, sky, seed=0):
    path = folder / "config.yaml"
    path.write_text(json.dumps({"seed": seed, "sky": sky, "dipole": {}}))
    config = load_config(path)
    observation, _ = observe(config.sky, config.seed)
    return observation


def assert_same(one, other):
    assert fingerprint({"sky": one}) == fingerprint({"sky": other})


@pytest.mark.parametrize("noise", [FILES["noise"], {"variance_map": "rms.fits"}])
def test_files_are_read_as_by_a_config(folder, noise):
    keys = FILES | {"noise": noise}
    sky = pycore.read_sky("map.fits", **keys)
    assert_same(sky, from_config(folder, {"map": "map.fits", **keys}))

    np.testing.assert_array_equal(sky.mask, KEEP)
    np.testing.assert_allclose(sky.data, DATA * KEEP)
    np.testing.assert_allclose(sky.noise.variance[KEEP], 30**2 / HITS[KEEP])
    np.testing.assert_allclose(sky.beam, BEAM)


@pytest.mark.parametrize("kind", [str, Path])
def test_whole_paths_serve_from_any_folder(folder, monkeypatch, kind):
    expected = pycore.read_sky("map.fits", **FILES)
    monkeypatch.chdir(folder.parent)
    sky = pycore.read_sky(
        kind(folder / "map.fits"),
        mask=kind(folder / "mask.fits"),
        beam={"file": kind(folder / "beam.txt")},
        noise={"hits_map": kind(folder / "hits.fits"), "sigma0_uK": 30},
        spectrum=kind(folder / "spectrum.txt"),
    )
    assert_same(sky, expected)
    assert_same(from_config(folder, {"map": "map.fits", **FILES}), expected)


@pytest.mark.parametrize("planted", [*([key] for key in ANOMALIES), list(ANOMALIES)], ids=str)
def test_anomalies_are_planted_as_by_a_config(folder, planted):
    simulation = {"nside": 8, "holes": 3, "hole_radius_deg": 9}
    with_anomalies = simulation | {key: ANOMALIES[key] for key in planted}
    sky = pycore.read_sky(simulate=with_anomalies, seed=7, **FILES)
    assert_same(sky, from_config(folder, {"simulate": with_anomalies, **FILES}, seed=7))

    isotropic = pycore.read_sky(simulate=simulation, seed=7, **FILES)
    assert np.abs(sky.data - isotropic.data).max() > 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"map": None}, "give exactly one of map, simulate"),
        ({"map": "absent.fits"}, "the map absent.fits: No such file"),
        ({"map": DATA}, ".*give arrays to Observation.from_arrays"),
        ({"mask": KEEP}, "mask: .*give arrays to Observation.from_arrays"),
        ({"maks": "mask.fits"}, "unknown key 'maks'; did you mean 'mask'"),
        ({"beam": 60}, "beam: keys with values are needed, not 60; the keys are fwhm_arcmin"),
        ({"noise": {"rms_uK": -1}}, "noise.rms_uK: .*greater than 0"),
        ({"noise": {"hits_map": "hits.fits"}}, "noise: hits_map and sigma0_uK go together"),
        ({"mask": "beam.txt"}, "the mask beam.txt: it is not a FITS file"),
        ({"seed": -1}, "seed: "),
        ({"map": None, "simulate": {"nside": 8, "modulation": {}}}, r"simulate.modulation.\w+: "),
    ],
)
def test_mistake_is_named_in_one_line(folder, keys, message):
    with pytest.raises(pycore.InputError, match=f"^{message}[^\n]*$"):
        pycore.read_sky(**{"map": "map.fits"} | USUAL_KEYS | keys)
