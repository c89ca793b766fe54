"""From a config's variations to the config of each run."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pycore import InputError
from pycore.inputs.config import config_of
from pycore.study.variations import variations_of

PATH = Path("here/study.yaml")
BASE = """
sky:
  map: a.fits
  mask: m.fits
  beam: {file: beam.fits, field: 2}
  noise: {hits_map: hits.fits, sigma0_uK: 6549, spectrum: nl.txt}
dipole: {lmax: 32, spectrum: fixed}
bianchi: {priors: {x: [0.1, 0.5]}}
calibrate: {skies: 50}
"""


def configs(text):
    return dict(variations_of(YAML(typ="safe", pure=True).load(BASE + text), PATH))


def changed(change):
    return configs(f"variations: {{one: {change}}}")["one"]


def test_axes_are_crossed_and_combinations_left_out():
    found = configs("""
variations:
  - {smica: {sky.map: s.fits}, sevem: {sky: {map: e.fits}}}
  - {wide: , 1percent: {sky.mask: one.fits}}
  - {32: {}, 0.5: {seed: 7}}
leave_out: [sevem-1percent-*, smica-wide-32]
""")
    assert list(found) == [
        "smica-wide-0.5",
        "smica-1percent-32",
        "smica-1percent-0.5",
        "sevem-wide-32",
        "sevem-wide-0.5",
    ]
    one = found["smica-1percent-0.5"]
    assert (one.sky.map, one.sky.mask, one.seed) == (Path("here/s.fits"), Path("here/one.fits"), 7)
    other = found["sevem-wide-32"]
    assert (other.sky.map.name, other.sky.mask.name, other.seed) == ("e.fits", "m.fits", 0)


def test_keys_merge_at_every_level():
    config = changed("{dipole: {lmax: 16}, bianchi.priors: {vorticity: [0, 1e-8]}}")
    assert (config.dipole.lmax, config.dipole.spectrum) == (16, "fixed")
    assert (config.bianchi.priors.x, config.bianchi.priors.vorticity) == ((0.1, 0.5), (0, 1e-8))
    assert changed("{sky.beam.file: other.fits}").sky.beam.field == 2


def test_another_form_replaces_the_bases_and_keeps_what_adds_to_it():
    sky = changed("{sky: {beam: {fwhm_arcmin: 60}, noise: {rms_uK: 2}, simulate: {nside: 8}}}").sky
    assert sky.beam.model_dump(exclude_none=True) == {"fwhm_arcmin": 60}
    assert sky.noise.model_dump(exclude_none=True) == {"rms_uK": 2, "spectrum": Path("here/nl.txt")}
    assert (sky.map, sky.simulate.nside) == (None, 8)


def test_sections_and_masks_are_added_and_removed():
    config = changed("{sky.mask: none, bianchi: none, calibrate: none, sources: {}}")
    assert config.sky.mask is None
    assert config.results == ["sources", "dipole"]
    assert changed("{dipole: {model: none, spectrum: sampled}}").dipole.model == "none"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variations: {a: {}, b: {dipole.lmx: 9}}", "variation b: dipole: unknown key 'lmx'"),
        ("variations: {a: a.fits}", "variation a: keys with their new values are needed"),
        ("variations: {a: {output: b}}", "output is the whole study's"),
        ("variations: {a: {dipole: }}", "dipole: none to remove it"),
        ("variations: {a: {sky.map: x, sky: {map: y}}}", "sky.map and sky both change sky.map"),
        ("variations: [{a: {seed: 1}, b: }, {c: {seed: 2}}]", "variation a-c: .*both change seed"),
        (
            "variations: [{a: {sky.noise.rms_uK: 1}, b: }, {c: {sky.noise.cl_uK2: 2}}]",
            "variation a-c: sky.noise: give exactly one",
        ),
        ("variations: [{a: {seed: 1}}, {b: {sky.map: b}}]", "remove the dashes"),
        ("variations: [a.fits, b.fits]", "must give each variation's name"),
        ("variations:", "must give each variation's name"),
        ("leave_out: [a]", "must give each variation's name"),
        ("variations: {smica: , SMICA: }", "smica and SMICA could share a folder"),
        ("variations: [{a: , a-b: }, {b-c: , c: }]", "a-b-c and a-b-c could share"),
        ("variations: {1: , '1': }", "given twice"),
        ("variations: {../a: }", "cannot name a folder"),
        ("variations: {a/b: }", "cannot name a folder"),
        ("variations: {true: }", "put it in quotes"),
        ("variations: {Report.html: }", "for its own files"),
        ("variations: {a: , b: }\nleave_out: [c]", "'c' matches no variation"),
        ("variations: {a: , b: }\nleave_out: '*'", "leaves no variation"),
        ("variations: [" + 8 * "{a: , b: }, " + "]", "more than 200"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=f"^the config here/study.yaml: [^\n]*{message}"):
        configs(text)


def test_the_misspelt_key_is_recognised():
    with pytest.raises(InputError, match="did you mean 'variations'"):
        config_of({"variation": {}}, PATH)
