"""The files that give a high-ℓ likelihood."""

import runpy
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.linalg
from scipy.io import FortranFile
from scipy.sparse import csr_array

from pycore.arrays import Real
from pycore.bianchi.cosmology.high_l import Bandpowers, FunctionLikelihood, HighL
from pycore.bianchi.settings import HighLSettings
from pycore.errors import InputError, reading
from pycore.inputs.table_files import read_text_table
from pycore.sky.spectrum import builtin_spectrum

PLIK_BANDS, PLIK_TT_BANDS, PLIK_FIRST_L = 613, 215, 30
# The prior on Planck's absolute calibration, in temperature.
PLANCK_CALIBRATION_SD = 0.0025


def read_high_l(files: HighLSettings) -> HighL:
    if files.wmap is not None:
        return read_wmap(files.wmap)
    if files.plik_lite is not None:
        return read_plik_lite(files.plik_lite)
    assert files.python is not None and files.lmax is not None
    with reading(files.python, "the high-l function's file"):
        try:
            names = runpy.run_path(str(files.python))
        except Exception as error:
            raise InputError(f"{type(error).__name__}: {error}") from None
        if not callable(function := names.get(files.function)):
            raise InputError(f"it defines no function named {files.function}")
    return FunctionLikelihood(function, files.lmax)


def read_wmap(path: str | Path) -> Bandpowers:
    """WMAP's TT spectrum, binned or not. Its errors are taken as Gaussian and independent, an approximation."""
    with reading(Path(path), "the WMAP spectrum"):
        table = read_text_table(Path(path)).T
        if len(table) not in (3, 5, 7):
            raise InputError(
                "it needs the columns l, D_l and its error, or WMAP's own 5 or 7 columns"
            )
        first, last, values, errors = table[1:5] if len(table) == 7 else (table[0], *table[:3])
        if (
            np.any(first % 1)
            or np.any(last < first)
            or np.any(first[1:] != last[:-1] + 1)
            or not first[0] >= 2
        ):
            raise InputError(
                "its multipoles must follow one another, with no gaps, from 2 or above"
            )
        if last[-1] > 4000 or not np.all(np.isfinite(values) & (errors > 0) & np.isfinite(errors)):
            raise InputError("it must end by l = 4000, with finite values and positive errors")
        bands = [np.arange(int(low), int(high) + 1) for low, high in zip(first, last, strict=True)]
        windows = _windows(bands, (ell * (ell + 1) / (2 * np.pi * ell.size) for ell in bands))
        return _checked(Bandpowers(windows, values, errors**2))


def read_plik_lite(folder: str | Path, calibration_sd: float = PLANCK_CALIBRATION_SD) -> Bandpowers:
    """The TT part of Planck's plik-lite, with its calibration marginalised."""
    folder, used = Path(folder), slice(PLIK_TT_BANDS)

    def column(name: str, index: int = 0) -> Real:
        with reading(folder / name, "the plik-lite file"):
            return np.loadtxt(folder / name, usecols=index)

    firsts, lasts = (column(name)[used].astype(int) for name in ("blmin.dat", "blmax.dat"))
    weights, values = column("bweight.dat"), column("cl_cmb_plik_v22.dat", 1)[used]
    with reading(folder, "the plik-lite folder"):
        if (
            not firsts.size == lasts.size == values.size == PLIK_TT_BANDS
            or weights.size <= lasts.max()
        ):
            raise InputError(f"its tables do not hold {PLIK_TT_BANDS} bands")
        with FortranFile(folder / "c_matrix_plik_v22.dat") as file:
            triangle = np.tril(file.read_reals(float).reshape(PLIK_BANDS, PLIK_BANDS))[used, used]
        covariance = (
            triangle
            + np.tril(triangle, -1).T
            + (2 * calibration_sd) ** 2 * np.outer(values, values)
        )
        scipy.linalg.cholesky(covariance)
        bands = [np.arange(low, high + 1) for low, high in zip(firsts, lasts, strict=True)]
        windows = _windows(
            [band + PLIK_FIRST_L for band in bands], (weights[band] for band in bands)
        )
        return _checked(Bandpowers(windows, values, covariance))


def _windows(bands: list[np.ndarray], weights: Iterable[Real]) -> csr_array:
    starts = np.cumsum([0, *map(len, bands)])
    return csr_array((np.concatenate(list(weights)), np.concatenate(bands), starts))


def _checked(bands: Bandpowers) -> Bandpowers:
    """A wrong unit would only show after minutes of CAMB."""
    usual = bands.windows @ builtin_spectrum("planck2018")[: bands.lmax + 1]
    weights = usual / (
        bands.covariance if bands.covariance.ndim == 1 else bands.covariance.diagonal()
    )
    if not 0.2 < (level := weights @ bands.values / (weights @ usual)) < 5:
        raise InputError(
            f"its power is {level:.2g} times the CMB's: it must be the TT spectrum, in uK^2"
        )
    return bands
