import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycore import InputError
from pycore.bianchi.settings import BianchiSection, BianchiSettings, Priors
from pycore.calibration.settings import CalibrationSettings
from pycore.dipole.settings import DipoleSettings
from pycore.inputs.config import load_config, read_tree
from pycore.inputs.sky_section import NoiseSettings, SkySettings
from pycore.sources import Limits
from pycore.sources.candidate_list import read_candidates
from pycore.sources.settings import SearchSettings, SourcesSection
from pycore.study.variations import is_study, variations_of

SKY = "sky: {map: m.fits, beam: {fwhm_arcmin: 60}, noise: {cl_uK2: 2e-2}}\n"
HEADER = "model,lon_deg,lat_deg,radius_deg,size_min_deg,size_max_deg"


def load(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    return load_config(tmp_path / "c.yaml")


def test_numbers_paths_and_defaults(tmp_path):
    config = load(tmp_path, SKY + "sources:\n")
    assert config.sky.noise.cl_uK2 == 0.02
    assert config.sky.map == tmp_path / "m.fits"
    assert config.sky.spectrum == "planck2018"
    assert config.sources.models == ("bubble", "texture")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SKY + "sources: {modles: [bubble]}",
            "sources: unknown key 'modles'; did you mean 'models'",
        ),
        (SKY + "sources: {models: [string]}", "sources.models.0: .*'bubble' or 'texture'"),
        (SKY + "sources: {tolerance: true}", "sources.tolerance: a number"),
        (SKY + "sources: {patch_radius_deg: 9}", "method: paper"),
        (SKY + "sources: {}\nseed: 1\nseed: 2", 'line 4: found duplicate key "seed"'),
        (SKY.replace("2e-2", "1, rms_uK: 2") + "sources: {}", "sky.noise: give exactly one"),
        (SKY, "no analysis"),
        (
            SKY + "dipole:\ncalibrate: 200",
            "calibrate: keys with values are needed, not 200; the keys are skies",
        ),
        (SKY + "dipole: {chains: 2}", "dipole.chains: .*4"),
        (SKY + "dipole: {model: none, spectrum: fixed}", "nothing to infer"),
        ("sky: [", "line 1"),
        ("", "must hold keys"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DipoleSettings(chains=2), "chains: "),
        (lambda: DipoleSettings(lmx=2), "unknown key 'lmx'"),
        (lambda: DipoleSettings.model_validate({"lmax": "high"}), "lmax: "),
        (lambda: setattr(DipoleSettings(), "lmax", 9), "lmax: "),
        (lambda: SearchSettings(recalibrate={"skies": 0}), "recalibrate.skies: "),
        (lambda: BianchiSettings(priors={"x": (1, 0.1)}), "priors.x: "),
        (lambda: BianchiSettings(priors=Priors(tau=(0, 9))), "tau: "),
        (
            lambda: CalibrationSettings(inject={"dipole": {"sizes": [-1]}}),
            "inject.dipole.sizes.0: ",
        ),
        (lambda: NoiseSettings(), "give exactly one"),
    ],
)
def test_settings_in_a_script_raise_input_error(make, message):
    with pytest.raises(InputError, match=f"^{message}[^\n]*$"):
        make()


@pytest.mark.parametrize("nothing", ["", "none", "None", "null", "~", "''"])
def test_optional_keys_may_say_that_there_is_none(tmp_path, nothing):
    keys = "".join(
        f"  {key}: {nothing}\n" for key in ("mask", "unit", "frame", "mask_field", "simulate")
    )
    sky = (
        "sky:\n  map: m.fits\n  beam: {fwhm_arcmin: 60}\n  noise: {cl_uK2: 2e-2}\n  spectrum:\n"
        + keys
    )
    plain = load(tmp_path, SKY + "sources:")
    assert load(tmp_path, f"{sky}sources:\n  candidates: {nothing}\n") == plain


def test_none_turns_a_section_off_and_is_still_a_model(tmp_path):
    config = load(tmp_path, SKY + "sources: none\ndipole: {model: none}")
    assert (config.sources, config.dipole.model) == (None, "none")


@pytest.mark.parametrize("key", ["mask", "spectrum"])
def test_variables_and_home_in_paths(tmp_path, monkeypatch, key):
    def path(text):
        sky = SKY.replace("map:", f"{key}: '{text}', map:")
        return getattr(load(tmp_path, sky + "sources:").sky, key)

    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("MAPS", "/data")
    monkeypatch.delenv("UNSET", raising=False)
    assert path("$MAPS/a") == path("${MAPS}/a") == Path("/data/a")
    assert path("~/a") == Path("/home/someone/a")
    assert path("$$MAPS") == tmp_path / "$MAPS"
    for text, cause in ("$UNSET/a", r"\$UNSET .* not set"), ("~no_such_user/a", "~no_such_user"):
        with pytest.raises(InputError, match=f"sky.{key}: .*{cause}"):
            path(text)


def test_other_spellings_of_a_choice(tmp_path):
    text = SKY.replace("map:", "frame: ICRS, ordering: NEST, spectrum: WMAP9, map:")
    sky = load(tmp_path, text + "sources:").sky
    assert (sky.frame, sky.ordering, sky.spectrum) == ("equatorial", "nested", "wmap9")


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "examples").glob("*.yaml")), ids=lambda p: p.name
)
def test_examples_are_valid(path):
    tree = read_tree(path)
    config = variations_of(tree, path)[0].config if is_study(tree) else load_config(path)
    assert config.output.parent == path.parent


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\nbubble,10,-20,3,4,5\n",
        f"\ufeffMy list\r\n\r\n{HEADER.upper()},note\r\n# a comment\r\n"
        'Bubble, 10, -20, 3, 4, 5,"a, b"\r\n,,,,,,\r\n',
        f"{HEADER}\nbubble,10,-20,3,4,5".replace(",", ";"),
        f"{HEADER}\nbubble,10,-20,3,4,5".replace(",", "  "),
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "l.csv").write_text(text, encoding="utf-8")
    assert read_candidates(tmp_path / "l.csv", ["bubble"]) == {"bubble": [Limits(10, -20, 3, 4, 5)]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bubble,10,100,3,4,5", "lat_deg"),
        ("bubble,10,5,20,3,4,5", "7 values for 6 columns"),
        ("bubble,ten,20,3,4,5", "lon_deg is 'ten'"),
        ("bubble,10,20,3,nan,5", "finite"),
        ("buble,10,20,3,4,5", "buble"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, message):
    (tmp_path / "l.csv").write_text(f"{HEADER}\n\n{row}\n")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_candidates(tmp_path / "l.csv", ["bubble"])


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    "text", [LAUGHS, "seed: " + "[" * 9999, "seed: &a [*a]", "#" * 300_000], ids=range(4)
)
def test_config_past_a_limit_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path, text)


def test_too_many_candidates_are_refused(tmp_path):
    (tmp_path / "list.csv").write_text(HEADER + "\nbubble,0,0,1,2,3" * 10_001)
    with pytest.raises(InputError, match="past the limit"):
        read_candidates(tmp_path / "list.csv", ["bubble"])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
SECTIONS = {
    "sky": SkySettings,
    "sources": SourcesSection,
    "dipole": DipoleSettings,
    "bianchi": BianchiSection,
}


@settings(max_examples=300)
@given(
    st.sampled_from([(name, key) for name, kind in SECTIONS.items() for key in kind.model_fields]),
    VALUES,
)
def test_any_value_is_taken_or_its_section_is_named(tmp_path_factory, place, value):
    tree = {
        "sky": {"map": "m.fits", "beam": {"fwhm_arcmin": 60}, "noise": {"rms_uK": 2}},
        "sources": {},
    }
    tree.setdefault(place[0], {})[place[1]] = value
    try:
        assert getattr(load(tmp_path_factory.getbasetemp(), json.dumps(tree)), place[0]) is not None
    except InputError as error:
        assert f"c.yaml: {place[0]}" in str(error)


@settings(max_examples=300)
@given(st.integers(0, len(SKY) + 9), st.text("{}[]:,-&*!|>?%@#'\"\\\n\t a0~", max_size=4))
def test_any_slip_in_typing_is_read_or_named(tmp_path_factory, place, slip):
    text = SKY + "dipole: {}\n"
    try:
        assert load(tmp_path_factory.getbasetemp(), text[:place] + slip + text[place:]).sky.beam
    except InputError as error:
        assert "c.yaml" in str(error)
