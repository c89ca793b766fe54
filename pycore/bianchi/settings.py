"""The `bianchi` section, and a pattern's parameters."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pycore.inputs.settings import AnyCase, ConfigPath, Count, Number, Positive, Settings
from pycore.runtime.storage import stored

Family = Literal["open_coupled", "flat_decoupled", "fixed_decoupled"]
Hand = Literal["left", "right"]
FAMILIES: tuple[Family, ...] = get_args(Family)
HANDS: tuple[Hand, ...] = get_args(Hand)
# A pattern's fitted parameters.
PATTERN_NAMES = ("omega_m", "omega_lambda", "x", "vorticity", "alpha_deg", "beta_deg", "gamma_deg")

# Densities typed to a few digits can sum to just over 1 in binary.
ROUNDING = 1e-12
# Table 1 of McEwen et al. 2013 reaches to no matter at all, where H₀ is infinite.
LEAST_MATTER = 0.02
# The lowest Ω_Λ and Ω_k of an open cosmology's prior may sum to at most this.
MOST_WITHOUT_MATTER = 0.95
SPIRAL_LIMITS = (0.003, 10.0)
VORTICITY_LIMITS = (0.0, 1e-6)
A_S_LIMITS = (1e-10, 1e-7)
# The value in BIANCHI2's example. McEwen et al. 2013 do not state theirs.
EMISSION_REDSHIFT = 1100.0
# Of a high-ℓ likelihood.
HIGHEST_MULTIPOLE = 4000

Range = tuple[Number, Number]
Density = Annotated[Number, Field(ge=0, le=1)]
Spiral = Annotated[Number, Field(ge=SPIRAL_LIMITS[0], le=SPIRAL_LIMITS[1])]
Vorticity = Annotated[Number, Field(ge=VORTICITY_LIMITS[0], le=VORTICITY_LIMITS[1])]
Redshift = Annotated[Number, Field(ge=10, le=3000)]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range must rise")
    return ends


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or len(set(names)) < len(names):
        raise ValueError("name at least one, and none twice")
    return names


def _within(low: float, high: float) -> AfterValidator:
    def check(ends: tuple[float, float]) -> tuple[float, float]:
        if ends[0] < low or ends[1] > high:
            raise ValueError(f"the range must lie within {low:g} to {high:g}")
        return _rising(ends)

    return AfterValidator(check)


def _listed(everything: tuple[str, ...]) -> BeforeValidator:
    """Lets one name, or "all", stand for a list."""

    def as_list(value: Any) -> Any:
        if value == "all":
            return everything
        return (value,) if isinstance(value, str) else value

    return BeforeValidator(as_list)


Families = Annotated[tuple[Family, ...], _listed(FAMILIES), AfterValidator(_distinct)]
Hands = Annotated[tuple[Hand, ...], _listed(HANDS), AfterValidator(_distinct)]


@stored
class Pattern(Settings):
    """One Bianchi VII_h universe, and so one spiral pattern on the sky.

    Attributes
    ----------
    handedness : {"left", "right"}
        The sense in which the spiral winds.
    omega_m, omega_lambda : float
        The densities of matter and of the cosmological constant. Their sum is at most 1.
    x : float
        The spiral's length in units of c/H₀, from 0.003 to 10. A smaller x winds it more tightly.
    vorticity : float
        (ω/H)₀, today's rate of rotation over the Hubble rate, from 0 to 1e-6.
    alpha_deg, beta_deg, gamma_deg : float, default 0
        The Euler angles in degrees, of an active zyz rotation in the Galactic frame.
    emission_redshift : float, default 1100
        That of last scattering, from 10 to 3000.
    """

    handedness: Annotated[Hand, AnyCase]
    omega_m: Density
    omega_lambda: Density
    x: Spiral
    vorticity: Vorticity
    alpha_deg: Number = 0.0
    beta_deg: Number = 0.0
    gamma_deg: Number = 0.0
    emission_redshift: Redshift = EMISSION_REDSHIFT

    @model_validator(mode="after")
    def _open_or_flat(self) -> Self:
        if self.omega_m + self.omega_lambda > 1 + ROUNDING:
            raise ValueError("omega_m + omega_lambda must be at most 1")
        return self


@stored
class Priors(Settings):
    """The range (low, high) of each parameter. The defaults are Table 1 of McEwen et al. 2013.

    Each prior is uniform on its range, and that of `a_s` in its logarithm. All orientations are
    equally likely.

    Attributes
    ----------
    a_s : (float, float), default (1e-9, 5e-9)
        The primordial amplitude A_s, at 0.05/Mpc.
    n_s : (float, float), default (0.8, 1.1)
        The primordial spectral index.
    tau : (float, float), default (0.082, 0.092)
        The optical depth to reionisation. The default is WMAP's, and Planck's is lower.
    omega_b_h2 : (float, float), default (0.005, 0.05)
        The physical density of baryons.
    omega_c_h2 : (float, float), default (0.05, 0.3)
        The physical density of cold dark matter.
    lcdm_omega_lambda : (float, float), default (0.5, 0.9)
        The cosmology's Ω_Λ.
    lcdm_omega_k : (float, float), default (0.001, 0.2)
        The cosmology's Ω_k, in the model ``open_coupled``.
    omega_m, omega_lambda : (float, float), default (0, 0.99)
        A decoupled pattern's own Ω_m and Ω_Λ.
    x : (float, float), default (0.01, 1)
        The spiral's length, in units of c/H₀.
    vorticity : (float, float), default (0, 1e-9)
        (ω/H)₀.
    normalise_densities : bool, default True
        Whether the prior of a decoupled pattern's densities is normalised where they sum to at most
        1. If False, the rest of their rectangle keeps its probability, at zero likelihood.
    """

    a_s: Annotated[Range, _within(*A_S_LIMITS)] = (1e-9, 5e-9)
    n_s: Annotated[Range, _within(0.5, 1.5)] = (0.8, 1.1)
    tau: Annotated[Range, _within(0.02, 0.2)] = (0.082, 0.092)
    omega_b_h2: Annotated[Range, _within(0.005, 0.1)] = (0.005, 0.05)
    omega_c_h2: Annotated[Range, _within(0.01, 0.5)] = (0.05, 0.3)
    lcdm_omega_lambda: Annotated[Range, _within(0, 0.98)] = (0.5, 0.9)
    lcdm_omega_k: Annotated[Range, _within(0, 0.5)] = (0.001, 0.2)
    omega_m: Annotated[Range, _within(0, 1)] = (0.0, 0.99)
    omega_lambda: Annotated[Range, _within(0, 1)] = (0.0, 0.99)
    x: Annotated[tuple[Spiral, Spiral], AfterValidator(_rising)] = (0.01, 1.0)
    vorticity: Annotated[tuple[Vorticity, Vorticity], AfterValidator(_rising)] = (0.0, 1e-9)
    normalise_densities: bool = True

    @model_validator(mode="after")
    def _leave_room(self) -> Self:
        if self.omega_m[0] + self.omega_lambda[0] >= 1:
            raise ValueError("no omega_m and omega_lambda in these ranges sum to less than 1")
        if self.lcdm_omega_lambda[0] + self.lcdm_omega_k[0] > MOST_WITHOUT_MATTER:
            raise ValueError("lcdm_omega_lambda and lcdm_omega_k leave no room for matter")
        return self

    @property
    def vorticity_upper95(self) -> float:
        """The 95% upper limit on (ω/H)₀ that the prior alone gives."""
        low, high = self.vorticity
        return low + 0.95 * (high - low)

    @property
    def lcdm_omega_m(self) -> tuple[float, float]:
        """The range of an open cosmology's Ω_m, which its other densities set."""
        low = 1 - self.lcdm_omega_lambda[1] - self.lcdm_omega_k[1]
        high = 1 - self.lcdm_omega_lambda[0] - self.lcdm_omega_k[0]
        return max(low, LEAST_MATTER), high


@stored
class BianchiSettings(Settings):
    """The models to fit, and how. These are the keys of the config's `bianchi` section.

    Attributes
    ----------
    model : str or sequence of str, default "fixed_decoupled"
        The families to fit, or "all". In ``open_coupled`` the pattern has the densities of an open
        cosmology. In ``flat_decoupled`` it has its own, and a flat cosmology varies. In
        ``fixed_decoupled`` it has its own, and the spectrum keeps the observation's shape.
    handedness : str or sequence of str, default ("left", "right")
        The patterns to fit.
    vary_amplitude : bool, default True
        Whether A_s varies in ``fixed_decoupled``. If not, that family uses no high-ℓ likelihood.
    spectrum_a_s : float, optional
        The A_s, at 0.05/Mpc, of a spectrum that is not built in. Varying the amplitude needs it.
    lmax : int, default 32
        The pattern's highest multipole, from 3 to 64 and below 3 Nside.
    emission_redshift : float, default 1100
        That of last scattering. At a fixed vorticity the pattern grows with it.
    priors : Priors
        By default those of McEwen et al. 2013.
    mask_method : {"exact", "noisy"}, default "exact"
        Whether masked pixels are marginalised, or filled with noise as in McEwen et al. 2013.
    mask_noise_uK : float, default 10000
        The rms in µK that "noisy" puts in each masked pixel, at the Nside of the analysis.
    nside : int, default 128
        A finer map is averaged to this. It is a power of 2, from 16 to 512.
    integrator : {"quadrature", "multinest"}, default "quadrature"
        Adaptive importance sampling, or nested sampling by MultiNest.
    tolerance : float, default 0.01
        The error that importance sampling reaches in each ln(evidence), from 0.003 to 0.1.
        Above ln B = 20 the stated error is 0.04.
    live_points : int, default 400
        MultiNest's, from 50 to 20,000.
    """

    FREE_ON_RESUME = frozenset({"tolerance", "live_points"})

    model: Families = ("fixed_decoupled",)
    handedness: Hands = HANDS
    vary_amplitude: bool = True
    spectrum_a_s: Annotated[Number, Field(ge=A_S_LIMITS[0], le=A_S_LIMITS[1])] | None = None
    lmax: Annotated[Count, Field(ge=3, le=64)] = 32
    emission_redshift: Redshift = EMISSION_REDSHIFT
    priors: Priors = Priors()
    mask_method: Literal["exact", "noisy"] = "exact"
    mask_noise_uK: Positive = 1e4
    nside: Literal[16, 32, 64, 128, 256, 512] = 128
    integrator: Literal["quadrature", "multinest"] = "quadrature"
    tolerance: Annotated[Positive, Field(ge=0.003, le=0.1)] = 0.01
    live_points: Annotated[Count, Field(ge=50, le=20_000)] = 400

    @model_validator(mode="after")
    def _fixing_needs_its_model(self) -> Self:
        if not self.vary_amplitude and "fixed_decoupled" not in self.model:
            raise ValueError("vary_amplitude: false belongs to model: fixed_decoupled")
        return self


def question(settings: BianchiSettings, *, has_high_l: bool | None) -> dict[str, Any]:
    """What is asked of any one model and hand, without how hard to work."""
    left_out = {"model", "handedness", "integrator", "high_l", *settings.FREE_ON_RESUME}
    return settings.model_dump(exclude=left_out) | {"has_high_l": has_high_l}


class HighLSettings(Settings):
    """The files of a high-ℓ likelihood. Give one of `wmap`, `plik_lite` and `python`.

    Attributes
    ----------
    wmap : Path, optional
        WMAP's TT spectrum, or any table of ℓ, D_ℓ and its error in µK².
    plik_lite : Path, optional
        The folder of Planck's plik-lite.
    python : Path, optional
        A Python file, which is run. It defines the function of a `FunctionLikelihood`.
    function : str, default "ln_likelihood"
        That function's name.
    lmax : int, optional
        The highest multipole that the function needs, from 4 to 4000. It goes with `python`.
    """

    FORMS: ClassVar = {"wmap": (), "plik_lite": (), "python": ("function", "lmax")}

    wmap: ConfigPath | None = None
    plik_lite: ConfigPath | None = None
    python: ConfigPath | None = None
    function: str = "ln_likelihood"
    lmax: Annotated[Count, Field(ge=4, le=HIGHEST_MULTIPOLE)] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("wmap", "plik_lite", "python")
        if (self.python is None) != (self.lmax is None):
            raise ValueError("python and lmax go together")
        return self


class BianchiSection(BianchiSettings):
    """The settings, and the key that stands for an argument of `infer`.

    Attributes
    ----------
    high_l : HighLSettings, optional
        A likelihood of the multipoles above the pattern's. By default there is none.
    """

    high_l: HighLSettings | None = None
