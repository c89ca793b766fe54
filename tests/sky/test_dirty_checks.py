"""The checks of a map that holds correlated noise and marginalised foregrounds."""

import healpy
import numpy as np
import pytest

import pycore
from pycore.sky import cleaning, harmonics
from pycore.sky.checks import screening
from pycore.sky.checks.screening import screen, screened
from pycore.sky.preparation import fitted_templates
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.templates import with_error
from tests import reference
from tests.skies import foregrounds, red_noise

NSIDE = 16
FWHM_ARCMIN = 480
MASK = pycore.galactic_mask(NSIDE, cut_deg=12)
RED = red_noise(NSIDE)
BEAM = healpy.gauss_beam(np.radians(FWHM_ARCMIN / 60), 3 * NSIDE)
SHARP = foregrounds(NSIDE)["dust"] * np.random.default_rng(1).lognormal(0, 0.5, MASK.size)
TEMPLATES = {"dust": harmonics.smooth(SHARP, BEAM), "spur": foregrounds(NSIDE)["spur"]}
TEMPLATES["spur"] = harmonics.smooth(TEMPLATES["spur"], BEAM)


def described(data, **keys):
    usual = {"noise_rms_uK": 5, "noise_spectrum_uK2": RED, "mask": MASK}
    return pycore.Observation.from_arrays(data, fwhm_arcmin=FWHM_ARCMIN, **usual | keys)


def drawn(seed=1, **keys):
    """A whole sky, so that any mask may be put on it."""
    return pycore.simulate(described(np.zeros(MASK.size), mask=None, **keys), seed=seed).data


def dense_fit(observation, data):
    inverse = reference.marginalised_inverse(
        reference.covariance(observation), reference.directions(observation)
    )
    templates = np.array(reference.kept_templates(observation))
    covariance = np.linalg.inv(templates @ inverse @ templates.T)
    return covariance @ templates @ inverse @ data[observation.mask], np.sqrt(covariance.diagonal())


@pytest.fixture(scope="module")
def noisier():
    """Its white noise has four times the stated variance."""
    return described(drawn(noise_rms_uK=10) + 300 * TEMPLATES["dust"], marginalise=TEMPLATES)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_bright_foreground_and_red_noise_raise_no_alarm(seed):
    found = screen(described(drawn(seed) + 1e3 * TEMPLATES["dust"], marginalise=TEMPLATES))
    assert (found.refusal, found.corrections, found.caveats) == (None, (), ())


def test_foreground_that_follows_the_latitude_is_not_taken_for_scrambled():
    dust = foregrounds(NSIDE)["dust"]
    caps = pycore.galactic_mask(NSIDE, cut_deg=30)
    assert not screen(described(drawn() + 1e5 * dust, marginalise=[dust], mask=caps)).refusal

    scrambled = healpy.reorder(drawn() + dust, r2n=True)
    with pytest.raises(pycore.InputError, match="the map looks scrambled"):
        described(scrambled, marginalise=[dust])


def test_any_multiple_of_a_template_changes_only_its_amplitude(noisier):
    brighter = noisier.with_data(noisier.data - 1e6 * TEMPLATES["spur"])

    assert screen(brighter).noise_level == pytest.approx(screen(noisier).noise_level, rel=1e-6)
    np.testing.assert_allclose(screened(brighter).data, screened(noisier).data, atol=1e-3)
    change = fitted_templates(brighter).amplitudes - fitted_templates(noisier).amplitudes
    np.testing.assert_allclose(change, [0, -1e6], atol=1e-3)


def test_amplitudes_are_those_under_the_measured_noise(noisier):
    assert screen(noisier).noise_level == pytest.approx(4, rel=0.2)
    small = pycore.Observation.from_arrays(
        healpy.ud_grade(drawn(noise_rms_uK=100), 8),
        fwhm_arcmin=FWHM_ARCMIN,
        noise_rms_uK=25,
        noise_spectrum_uK2=RED,
        marginalise=foregrounds(8),
        check_power=False,
    )
    assert screen(small).noise_level > 2

    amplitudes, errors = dense_fit(screened(small), small.data)
    fit = fitted_templates(small)
    np.testing.assert_allclose((fit.amplitudes - amplitudes) / errors, 0, atol=0.01)
    np.testing.assert_allclose(fit.errors, errors, rtol=1e-3)


def test_corrected_noise_builds_one_inverse(monkeypatch):
    built = []
    build = InverseCovariance.__init__

    def counted(self, instrument):
        built.append(instrument)
        build(self, instrument)

    monkeypatch.setattr(InverseCovariance, "__init__", counted)
    sky = described(drawn(noise_rms_uK=12), marginalise=TEMPLATES)
    assert screened(sky).workspace.inverse.instrument is built[0]
    assert len(built) == 1


def test_amplitudes_are_fitted_again_under_a_widened_mask():
    unsmoothed = pycore.Observation.from_arrays(np.zeros(MASK.size), fwhm_arcmin=0, noise_rms_uK=1)
    faded = harmonics.smooth(pycore.simulate(unsmoothed, seed=1).data * MASK, BEAM)
    keys = {"noise_rms_uK": 2, "noise_spectrum_uK2": None, "marginalise": [TEMPLATES["spur"]]}
    sky = described(faded + 50 * TEMPLATES["spur"], **keys)
    seen = screened(sky)
    assert seen.f_sky < sky.f_sky

    afresh = cleaning.cleaned(seen.with_data(sky.data))
    np.testing.assert_allclose(fitted_templates(sky).amplitudes, afresh.subtracted.amplitudes)
    np.testing.assert_allclose(seen.data, afresh.data, atol=1e-8)


def test_finer_map_is_fitted_where_its_templates_survive(monkeypatch):
    monkeypatch.setattr(cleaning, "FITTED_NSIDE", NSIDE // 2)
    grain = np.random.default_rng(2).standard_normal(MASK.size)
    for template, nside in (TEMPLATES["dust"], NSIDE // 2), (grain, NSIDE):
        fit = fitted_templates(described(drawn() + 300 * template, marginalise=[template]))
        assert fit.nside == nside
        assert abs(fit.amplitudes[0] - 300) < 4 * fit.errors[0]


@pytest.mark.parametrize(
    ("held", "stated", "advice"),
    [
        (RED, RED * np.arange(RED.size) ** 2 / 6, "must be N_l .* not D_l"),
        (RED, RED * 1e6, "must be N_l in uK"),
        (30 * RED, None, "correlated noise needs sky.noise.spectrum"),
    ],
)
def test_noise_spectrum_that_is_far_off_is_refused(held, stated, advice):
    with pytest.raises(pycore.InputError, match=advice):
        screened(described(drawn(noise_spectrum_uK2=held), noise_spectrum_uK2=stated))


def test_noise_spectrum_that_changes_nothing_is_doubted():
    [caveat] = screen(described(drawn(), noise_spectrum_uK2=RED / 1e6)).caveats
    assert "changes nothing" in caveat


@pytest.mark.parametrize("stated_rms", [20, None])
def test_white_noise_in_the_spectrum_counts_once(stated_rms):
    white_power = 20**2 * 4 * np.pi / MASK.size
    total = np.pad(RED, (0, 3 * NSIDE - RED.size)) + white_power
    keys = {"noise_rms_uK": stated_rms, "noise_spectrum_uK2": total}
    seen = screened(described(drawn(noise_rms_uK=20), **keys))

    modelled = seen.correlated_spectrum + seen.noise.held_variance.min() * seen.pixel_area
    np.testing.assert_allclose(modelled[2:], total[2 : modelled.size], rtol=0.15)


def test_spectrum_that_really_ends_at_the_white_level_stands():
    keys = {"noise_rms_uK": 20, "noise_spectrum_uK2": np.full(40, 20**2 * 4 * np.pi / MASK.size)}
    assert screen(described(drawn(**keys), **keys)).corrected is None


def test_chosen_floor_is_reported():
    [sentence] = screen(described(drawn(noise_rms_uK=None), noise_rms_uK=None)).corrections
    assert "No white noise was stated, so a floor" in sentence


def test_template_that_is_sharper_than_the_map():
    with pytest.raises(pycore.InputError, match="'0' is sharper than the map"):
        screened(described(drawn() + 20 * TEMPLATES["dust"], marginalise=[SHARP]))

    really_sharp = described(drawn() + 20 * SHARP, marginalise=[SHARP])
    [caveat] = screen(really_sharp).caveats
    assert "sharper than the beam" in caveat
    fit = fitted_templates(really_sharp)
    assert abs(fit.amplitudes[0] - 20) < 4 * fit.errors[0]


def test_sharp_template_is_found_under_correlated_noise():
    keys = {"noise_rms_uK": 1, "noise_spectrum_uK2": np.full(3 * NSIDE, 0.1)}
    with pytest.raises(pycore.InputError, match="'0' is sharper than the map"):
        screened(described(drawn(**keys) + 20 * TEMPLATES["dust"], marginalise=[SHARP], **keys))


def test_template_that_holds_the_cmb_is_named():
    other_frequency = drawn() + 8 * np.random.default_rng(3).standard_normal(MASK.size)
    with pytest.raises(pycore.InputError, match="a template may hold the CMB"):
        screened(described(drawn(), marginalise=[other_frequency], noise_spectrum_uK2=None))


def test_thin_strip_along_the_rings_is_not_taken_for_scrambled():
    mask = pycore.galactic_mask(64, cut_deg=15, holes=30, hole_radius_deg=3)
    rim = healpy.smoothing(mask * 1.0, fwhm=np.radians(4), iter=0) < 0.62
    assert described(np.zeros(mask.size), mask=mask, marginalise=[rim * 1.0]).template_names


@pytest.mark.parametrize(("cut_deg", "ripple"), [(12, 0), (40, 0), (70, 0), (40, 1e-6)])
def test_cosecant_is_not_taken_for_scrambled(cut_deg, ripple):
    mask = pycore.galactic_mask(32, cut_deg=cut_deg, holes=40, hole_radius_deg=4)
    x, _, z = healpy.pix2vec(32, np.arange(mask.size))
    cosecant = 1 / np.maximum(np.abs(z), 0.05) + ripple * x
    assert described(np.zeros(mask.size), mask=mask, marginalise=[cosecant]).template_names


def test_templates_that_averaging_makes_alike_are_named(monkeypatch):
    monkeypatch.setattr(screening, "FINEST_NSIDE", NSIDE // 2)
    siblings = [np.arange(MASK.size) == pixel for pixel in healpy.nest2ring(NSIDE, [200, 201])]
    with pytest.raises(pycore.InputError, match="averaged to Nside 8, the template '1' repeats"):
        screened(described(drawn(), marginalise=siblings))


def test_noise_spectrum_past_the_pixels_must_be_in_the_map():
    long = 3 / np.arange(1.0, 500)
    assert (
        screen(described(drawn(noise_spectrum_uK2=long), noise_spectrum_uK2=long)).refusal is None
    )
    with pytest.raises(pycore.InputError, match="goes on to l = 498"):
        screened(described(drawn(noise_spectrum_uK2=long[: 3 * NSIDE]), noise_spectrum_uK2=long))


def test_stored_run_keeps_the_amplitudes(tmp_path):
    name = "<b>$dust"
    sky = described(drawn() + 300 * TEMPLATES["dust"], marginalise={name: TEMPLATES["dust"]})
    fit = fitted_templates(sky)
    pycore.write_results(tmp_path, sky)
    run = pycore.open_run(tmp_path)

    [row] = run.summary["sky"]["templates"]
    assert (row["name"], row["amplitude"]) == (name, fit.amplitudes[0])
    assert row["amplitude_error"] == fit.errors[0]
    assert repr(fitted_templates(run.observation)) == repr(fit)
    assert run.observation.with_data(sky.data).subtracted is None
    assert "&lt;b&gt;$dust" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (149.904, 0.452, "149.90 +- 0.45"),
        (-4126.0, 812.0, "-4130 +- 810"),
        (1.2345e-7, 2.1e-10, "1.2345e-07 +- 2.1e-10"),
    ],
)
def test_amplitude_ends_where_its_error_does(value, error, text):
    assert with_error(value, error) == text
