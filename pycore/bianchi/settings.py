"""The `bianchi` section, and a pattern's parameters."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pycore.inputs.settings import AnyCase, ConfigPath, Count, Number, Positive, Settings
from pycore.runtime.storage import stored

Family = Literal["open_coupled", "flat_decoupled", "fixed_decoupled"]
Hand = Literal["left", "right"]
FAMILIES: tuple[Family, ...] = ("open_coupled", "flat_decoupled", "fixed_decoupled")
# Densities typed to a few digits can sum to just over 1 in binary.
ROUNDING = 1e-12
# Table 1 reaches to no matter at all, where H₀ is infinite.
LEAST_MATTER = 0.02
SPIRAL_LIMITS = (0.003, 10.0)
HIGHEST_VORTICITY = 1e-6

Density = Annotated[Number, Field(ge=0, le=1)]
Spiral = Annotated[Number, Field(ge=SPIRAL_LIMITS[0], le=SPIRAL_LIMITS[1])]
Vorticity = Annotated[Number, Field(ge=0, le=HIGHEST_VORTICITY)]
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
    def as_list(value: Any) -> Any:
        return everything if value == "all" else (value,) if isinstance(value, str) else value

    return BeforeValidator(as_list)


Range = tuple[Number, Number]


@stored
class Pattern(Settings):
    """One Bianchi VII_h universe. The angles are an active zyz rotation in the Galactic frame."""

    handedness: Annotated[Hand, AnyCase]
    omega_m: Density
    omega_lambda: Density
    x: Spiral
    vorticity: Vorticity
    alpha_deg: Number = 0.0
    beta_deg: Number = 0.0
    gamma_deg: Number = 0.0
    emission_redshift: Redshift = 1100.0

    @model_validator(mode="after")
    def _open_or_flat(self) -> Self:
        if self.omega_m + self.omega_lambda > 1 + ROUNDING:
            raise ValueError("omega_m + omega_lambda must be at most 1")
        return self


@stored
class Priors(Settings):
    """Table 1 of McEwen et al. 2013. Each is uniform on its range, and `a_s` in its logarithm."""

    a_s: Annotated[Range, _within(1e-10, 1e-7)] = (1e-9, 5e-9)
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
        if self.lcdm_omega_lambda[0] + self.lcdm_omega_k[0] > 0.95:
            raise ValueError("lcdm_omega_lambda and lcdm_omega_k leave no room for matter")
        return self

    @property
    def vorticity_upper95(self) -> float:
        """The limit that the prior alone gives."""
        low, high = self.vorticity
        return low + 0.95 * (high - low)

    @property
    def lcdm_omega_m(self) -> tuple[float, float]:
        """The range of an open cosmology's Ω_m, which its other densities set."""
        lambdas, curvatures = self.lcdm_omega_lambda, self.lcdm_omega_k
        return max(1 - lambdas[1] - curvatures[1], LEAST_MATTER), 1 - lambdas[0] - curvatures[0]


@stored
class BianchiSettings(Settings):
    """docs/configuration.md explains each setting."""

    FREE_ON_RESUME = frozenset({"tolerance", "live_points"})

    model: Annotated[tuple[Family, ...], _listed(FAMILIES), AfterValidator(_distinct)] = (
        "fixed_decoupled",
    )
    handedness: Annotated[
        tuple[Hand, ...], _listed(("left", "right")), AfterValidator(_distinct)
    ] = ("left", "right")
    vary_amplitude: bool = True
    spectrum_a_s: Annotated[Number, Field(ge=1e-10, le=1e-7)] | None = None
    lmax: Annotated[Count, Field(ge=3, le=64)] = 32
    emission_redshift: Redshift = 1100.0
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

    def question(self, *, has_high_l: bool | None) -> dict[str, Any]:
        """What is asked of any one model and hand, without how hard to work."""
        left_out = {"model", "handedness", "integrator", "high_l", *self.FREE_ON_RESUME}
        return self.model_dump(exclude=left_out) | {"has_high_l": has_high_l}

    @property
    def effort(self) -> str:
        """The settings that a resumed run may change, for its checkpoint's keys."""
        return f"{self.tolerance!r}-{self.live_points}"


class HighLSettings(Settings):
    wmap: ConfigPath | None = None
    plik_lite: ConfigPath | None = None
    python: ConfigPath | None = None
    function: str = "ln_likelihood"
    lmax: Annotated[Count, Field(ge=4, le=4000)] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("wmap", "plik_lite", "python")
        if (self.python is None) != (self.lmax is None):
            raise ValueError("python and lmax go together")
        return self


class BianchiSection(BianchiSettings):
    """The settings, and the key that stands for an argument of `infer`."""

    high_l: HighLSettings | None = None
