"""ln L/L₀ of a pattern as a plain function, for a sampler of the user's own."""

import inspect
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Real
from pycore.bianchi.low_l import low_l_likelihood
from pycore.bianchi.pattern import template
from pycore.bianchi.pattern.matched_filter import matched_filter
from pycore.bianchi.pipeline import check_map, check_mask_method, seen_by_likelihood
from pycore.bianchi.settings import HANDS, BianchiSettings, Hand, Pattern
from pycore.errors import InputError
from pycore.inference.low_l import DenseLikelihood, LowL
from pycore.runtime import ranks
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.observation import Observation
from pycore.sky.pixels import as_numbers


class PatternLikelihood:
    """ln L/L₀ as a function of the pattern, from `likelihood`.

    L₀ is that of the observation's spectrum and no pattern. Call it as
    ``ln_l(omega_m, omega_lambda, x, vorticity, alpha_deg, beta_deg, gamma_deg)``, with the
    parameters of a `Pattern`. It gives −∞ where they make none. It includes no prior, and a call
    waits for no other MPI rank.

    Attributes
    ----------
    settings : BianchiSettings
        Their `lmax`, `emission_redshift`, `nside` and treatment of the mask apply.
    handedness : {"left", "right"}
        That of the pattern.
    nside : int
        That at which the map is analysed.
    """

    def __init__(
        self,
        low_l: LowL,
        settings: BianchiSettings,
        handedness: Hand,
        nside: int,
        spectrum: Real | None = None,
    ) -> None:
        self.settings = settings
        self.handedness = handedness
        self.nside = nside
        # Cobaya reads the parameters' names from it, and would take `self` for one.
        self.__signature__ = inspect.signature(self.__call__)

        self._given = low_l
        self._low_l = low_l
        self._spectra = None
        self._without_pattern = 0.0
        if spectrum is not None and isinstance(low_l, DenseLikelihood):
            # Under a mask the likelihood is exact only at its reference.
            self._low_l = low_l.centred(spectrum)
            self._without_pattern = self._low_l.ln_offset
        elif spectrum is not None:
            self._spectra = spectrum[None]
            self._without_pattern = low_l.ln_likelihood(self._spectra).item()

    def __call__(
        self,
        omega_m: float,
        omega_lambda: float,
        x: float,
        vorticity: float,
        alpha_deg: float,
        beta_deg: float,
        gamma_deg: float,
    ) -> float:
        try:
            pattern = Pattern(
                handedness=self.handedness,
                omega_m=float(omega_m),
                omega_lambda=float(omega_lambda),
                x=float(x),
                vorticity=float(vorticity),
                alpha_deg=float(alpha_deg),
                beta_deg=float(beta_deg),
                gamma_deg=float(gamma_deg),
                emission_redshift=self.settings.emission_redshift,
            )
        except InputError:
            return -np.inf

        unit, alpha, beta = template.of_pattern(pattern, self.settings.lmax)
        matched = matched_filter(self._low_l, pattern.vorticity * unit, alpha, beta, self._spectra)
        return float(self._without_pattern + matched.q[0, 0] - matched.information[0, 0, 0] / 2)

    def with_spectrum(self, spectrum_uK2: ArrayLike) -> "PatternLikelihood":
        """The same function for another spectrum of the CMB up to `lmax`, with the same L₀.

        Parameters
        ----------
        spectrum_uK2 : array_like
            C_ℓ in µK², from ℓ = 0 to `lmax` or beyond. Above `lmax` the observation's still holds.

        Returns
        -------
        PatternLikelihood

        Raises
        ------
        InputError
            If the spectrum is too short, or not positive from ℓ = 2 to `lmax`.
        """
        lmax = self.settings.lmax
        spectrum = as_numbers(spectrum_uK2, "the spectrum")
        if spectrum.ndim != 1 or spectrum.size <= lmax:
            raise InputError(f"the spectrum must be a list of C_l, from l = 0 to {lmax} or beyond")
        used = spectrum[FIRST_MULTIPOLE : lmax + 1]
        if not np.all(np.isfinite(used) & (used > 0)):
            raise InputError(f"the spectrum must be positive from l = 2 to {lmax}")
        return PatternLikelihood(self._given, self.settings, self.handedness, self.nside, spectrum)


def likelihood(
    observation: Observation,
    settings: BianchiSettings | None = None,
    *,
    handedness: Hand,
    seed: int = 0,
    together: bool = False,
) -> PatternLikelihood:
    """The likelihood of a pattern as a function, for any sampler. It is the one that `infer` uses.

    The CMB, the masked pixels, the noise and any templates are marginalised. Under a mask, making
    the function takes a solve for each mode up to `lmax`. Calling it takes none.

    Parameters
    ----------
    observation : Observation
        The sky. It is checked and averaged as for `infer`.
    settings : BianchiSettings, optional
        For `lmax`, `emission_redshift`, `nside` and the treatment of the mask. The rest is unused.
    handedness : {"left", "right"}
        That of the pattern. The second of the two costs little more.
    seed : int, default 0
        For the noise of ``mask_method="noisy"``.
    together : bool, default False
        Whether all MPI ranks make this call, and share its work. By default each works alone.

    Returns
    -------
    PatternLikelihood
        The function ``ln_l(omega_m, omega_lambda, x, vorticity, alpha_deg, beta_deg, gamma_deg)``.

    Raises
    ------
    InputError
        If the map is far from its description, or the settings do not suit it.
    """
    settings = settings or BianchiSettings()
    if handedness not in HANDS:
        raise InputError(f"the handedness is {handedness!r}, not left or right")

    with nullcontext() if together else ranks.each_rank_alone():
        ranks.require_alike(observation=observation, settings=settings, seed=seed)
        check_map(observation, settings)
        check_mask_method(observation, settings)
        seen = seen_by_likelihood(observation, settings)
        low_l = low_l_likelihood(seen, settings, seed)
        return PatternLikelihood(low_l, settings, handedness, seen.nside)
