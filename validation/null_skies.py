"""Section VIII of Feeney et al. 2013: skies with no source in them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.sources import SearchSettings, bubble, search, texture
from pycore.sources.grid.filters import FilterBank, filter_bank
from pycore.sources.grid.shares import measure_shares
from validation.page import Row, section, table
from validation.skies import NSIDE, W_BAND_FWHM_ARCMIN, W_BAND_NOISE_UK2, blank_sky


class _Published(NamedTuple):
    """What the one end-to-end simulation of Feeney et al. 2013 gave."""

    candidates: int
    best_ln_ratio: float


PUBLISHED = {"bubble": _Published(12, -5.4), "texture": _Published(4, -4.0)}
NOISE_CONTRAST = 5

FRESH_SKIES = 100
SHARE_SKIES = SearchSettings().variance_skies
SOLVE_ACCURACY = 0.1
SIZE_RANGES_DEG = ((1, 3), (4, 10), (12, 90))
SHARE_EDGES = (0.25, 0.6, 0.9, np.inf)

SEARCHED_SKIES = 20
QUICK = SearchSettings(tolerance=0.2, patch_memory_mb=15, variance_skies=32)


def report(mask: Real) -> str:
    """The section `null-skies`."""
    mean_variance = W_BAND_NOISE_UK2 * 12 * NSIDE**2 / (4 * np.pi)
    blank = blank_sky(
        NSIDE,
        mask=mask,
        fwhm_arcmin=W_BAND_FWHM_ARCMIN,
        noise_variance_uK2=mean_variance * pycore.scan_variance(NSIDE, contrast=NOISE_CONTRAST),
        spectrum="wmap7",
    )
    return section(
        "Sources, section VIII: null skies",
        "Skies like WMAP's W band at Nside 128, with uneven noise and the common mask. They hold "
        "no foregrounds, unlike the end-to-end simulation of Feeney et al. 2013.",
        f"The variance of the significance over {FRESH_SKIES} fresh skies, by the share of F that "
        "the mask leaves:",
        _variance_table(blank),
        f"Blind searches of {SEARCHED_SKIES} skies, at `tolerance: {QUICK.tolerance}`:",
        _search_table(blank),
    )


def _variance_table(blank: pycore.Observation) -> str:
    inverse = blank.workspace.inverse
    models = [bubble(), texture()]
    shares = measure_shares(inverse, models, skies=SHARE_SKIES, seed=0)
    banks = [filter_bank(blank, *pair) for pair in zip(models, shares, strict=True)]

    mean_squares = [np.zeros(bank.variance.shape) for bank in banks]
    for seed in range(FRESH_SKIES):
        filtered = inverse.filter(pycore.simulate(blank, seed=seed).data, accuracy=SOLVE_ACCURACY)
        for bank, mean_square in zip(banks, mean_squares, strict=True):
            mean_square += bank.significance(filtered) ** 2 / FRESH_SKIES

    rows = []
    for bank, mean_square in zip(banks, mean_squares, strict=True):
        rows += _variance_rows(bank, mean_square)
    return table(["model", "sizes", "0.25 to 0.6", "0.6 to 0.9", "over 0.9"], rows)


def _variance_rows(bank: FilterBank, mean_square: Real) -> list[Row]:
    """`mean_square` is that of the significance, [size, pixel]."""
    pixels = np.arange(mean_square.shape[1])
    shares = np.array([bank.unmasked_shares(index, pixels) for index in range(len(mean_square))])
    largest_deg = bank.sizes_deg[-1]

    rows: list[Row] = []
    for low_deg, high_deg in SIZE_RANGES_DEG:
        is_sized = (low_deg <= bank.sizes_deg) & (bank.sizes_deg <= high_deg)
        sizes = f"{low_deg}–{high_deg}" if high_deg <= largest_deg else f"{largest_deg:g}"
        row = [bank.model.name, sizes]
        for least, most in pairwise(SHARE_EDGES):
            zone = is_sized[:, None] & (least <= shares) & (shares < most)
            row.append(f"{mean_square[zone].mean():.3f}")
        rows.append(row)
    return rows


def _search_table(blank: pycore.Observation) -> str:
    results = [
        search(pycore.simulate(blank, seed=seed), settings=QUICK, seed=seed)
        for seed in range(SEARCHED_SKIES)
    ]

    rows = []
    for name, published in PUBLISHED.items():
        found = [result[name].candidates for result in results]
        counts = [len(candidates) for candidates in found]
        best = [max(each.ln_evidence_ratio for each in candidates) for candidates in found]
        row = [
            name,
            f"{np.mean(counts):.1f} ± {np.std(counts):.1f} ({published.candidates})",
            f"{np.median(best):.1f} ({published.best_ln_ratio})",
            f"{np.max(best):.1f}",
        ]
        rows.append(row)

    headings = ["model", "candidates (published)", "median best ln ρ (published)", "highest ln ρ"]
    return table(headings, rows)
