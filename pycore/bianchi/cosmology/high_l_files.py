"""The files that give a high-ℓ likelihood."""

from pathlib import Path

import numpy as np
import scipy.linalg
from scipy.io import FortranFile
from scipy.sparse import csr_array

from pycore.arrays import Indices, Real
from pycore.bianchi.cosmology.high_l import Bandpowers, FunctionLikelihood, HighL
from pycore.bianchi.settings import HIGHEST_MULTIPOLE, HighLSettings
from pycore.errors import InputError, reading
from pycore.inputs.python_files import read_function
from pycore.inputs.text_tables import read_titled_table
from pycore.sky.spectrum import builtin_spectrum

# Those of ℓ, D_ℓ and its error alone, and those of WMAP's unbinned table.
UNBINNED_COLUMNS = (3, 5)
BINNED_COLUMNS = 7
# The TT bands come first, and their multipoles are counted from the first one.
PLIK_BANDS = 613
PLIK_TT_BANDS = 215
PLIK_FIRST_L = 30
# The prior on Planck's absolute calibration, in temperature.
PLANCK_CALIBRATION_SD = 0.0025
# Bands whose power is not within this factor of the CMB's are in some other unit.
PLAUSIBLE_FACTOR = 5


def read_high_l(files: HighLSettings) -> HighL:
    """The likelihood that the config's `bianchi.high_l` names."""
    if files.wmap is not None:
        return read_wmap(files.wmap)
    if files.plik_lite is not None:
        return read_plik_lite(files.plik_lite)

    assert files.python is not None and files.lmax is not None
    function = read_function(files.python, files.function, "the high-l function's file")
    return FunctionLikelihood(function, files.lmax)


def read_wmap(path: str | Path) -> Bandpowers:
    """A high-ℓ likelihood from WMAP's TT spectrum.

    The errors are taken as Gaussian and independent, which only approximates WMAP's likelihood.

    Parameters
    ----------
    path : str or Path
        WMAP's table, binned or not; or any text table of ℓ, D_ℓ = ℓ(ℓ+1) C_ℓ/2π and its error, in
        µK².

    Returns
    -------
    Bandpowers
        For the `high_l` of `infer`.

    Raises
    ------
    InputError
        If the table cannot be read, has gaps, or is far from the CMB's spectrum.
    """
    with reading(Path(path), "the WMAP spectrum"):
        columns = read_titled_table(Path(path)).rows.T
        if len(columns) == BINNED_COLUMNS:
            first, last, values, errors = columns[1:5]
        elif len(columns) in UNBINNED_COLUMNS:
            first, values, errors = columns[:3]
            last = first
        else:
            raise InputError(
                "it needs the columns l, D_l and its error, or WMAP's own 5 or 7 columns"
            )

        are_bands = np.all(first % 1 == 0) and np.all(last >= first)
        if not (are_bands and first[0] >= 2 and np.all(first[1:] == last[:-1] + 1)):
            raise InputError(
                "its multipoles must follow one another, with no gaps, from 2 or above"
            )
        are_numbers = np.all(np.isfinite(values) & np.isfinite(errors) & (errors > 0))
        if last[-1] > HIGHEST_MULTIPOLE or not are_numbers:
            raise InputError(
                f"it must end by l = {HIGHEST_MULTIPOLE}, with finite values and positive errors"
            )

        bands = _bands(first, last)
        weights = [ell * (ell + 1) / (2 * np.pi * ell.size) for ell in bands]
        return _checked(Bandpowers(_windows(bands, weights), values, errors**2))


def read_plik_lite(folder: str | Path, calibration_sd: float = PLANCK_CALIBRATION_SD) -> Bandpowers:
    """A high-ℓ likelihood from the TT part of Planck's plik-lite.

    Parameters
    ----------
    folder : str or Path
        It holds ``blmin.dat``, ``blmax.dat``, ``bweight.dat``, ``cl_cmb_plik_v22.dat`` and
        ``c_matrix_plik_v22.dat``.
    calibration_sd : float
        The standard deviation of the relative calibration in temperature, which is marginalised.

    Returns
    -------
    Bandpowers
        For the `high_l` of `infer`.

    Raises
    ------
    InputError
        If a file is missing, or does not hold what plik-lite's does.
    """
    folder = Path(folder)
    used = slice(PLIK_TT_BANDS)

    def column(name: str, index: int = 0) -> Real:
        with reading(folder / name, "the plik-lite file"):
            return np.loadtxt(folder / name, usecols=index)

    first = column("blmin.dat")[used]
    last = column("blmax.dat")[used]
    weights = column("bweight.dat")
    values = column("cl_cmb_plik_v22.dat", 1)[used]
    with reading(folder, "the plik-lite folder"):
        has_all_bands = first.size == last.size == values.size == PLIK_TT_BANDS
        if not has_all_bands or weights.size <= last.max():
            raise InputError(f"its tables do not hold {PLIK_TT_BANDS} bands")
        with FortranFile(folder / "c_matrix_plik_v22.dat") as file:
            triangle = np.tril(file.read_reals(float).reshape(PLIK_BANDS, PLIK_BANDS))[used, used]
        calibration = (2 * calibration_sd) ** 2 * np.outer(values, values)
        covariance = triangle + np.tril(triangle, -1).T + calibration
        scipy.linalg.cholesky(covariance)  # which fails unless it is positive definite

        bands = _bands(first, last)
        multipoles = [band + PLIK_FIRST_L for band in bands]
        windows = _windows(multipoles, [weights[band] for band in bands])
        return _checked(Bandpowers(windows, values, covariance))


def _bands(first: Real, last: Real) -> list[Indices]:
    return [np.arange(int(low), int(high) + 1) for low, high in zip(first, last, strict=True)]


def _windows(bands: list[Indices], weights: list[Real]) -> csr_array:
    starts = np.cumsum([0, *map(len, bands)])
    return csr_array((np.concatenate(weights), np.concatenate(bands), starts))


def _checked(bands: Bandpowers) -> Bandpowers:
    """A wrong unit would only show after minutes of CAMB."""
    usual = bands.windows @ builtin_spectrum("planck2018")[: bands.lmax + 1]
    variances = bands.covariance if bands.covariance.ndim == 1 else bands.covariance.diagonal()
    weights = usual / variances
    level = weights @ bands.values / (weights @ usual)
    if not 1 / PLAUSIBLE_FACTOR < level < PLAUSIBLE_FACTOR:
        raise InputError(
            f"its power is {level:.2g} times the CMB's: it must be the TT spectrum, in uK^2"
        )
    return bands
