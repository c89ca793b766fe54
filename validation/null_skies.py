"""Section VIII of Feeney et al. 2013: skies with no source in them."""

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources import SearchSettings, bubble, search, texture
from pycore.sources.grid.evidence_grid import measure_shares
from pycore.sources.grid.filters import filter_bank
from validation.page import section, table

VARIANCE_SKIES, SEARCHED_SKIES = 100, 20
# Candidates, and the best ln ρ, on the paper's one end-to-end simulation.
PAPER = {"bubble": (12, -5.4), "texture": (4, -4.0)}


def report(mask: Real) -> str:
    variance = 0.02 * 12 * 128**2 / (4 * np.pi) * pycore.scan_variance(128, contrast=5)
    blank = pycore.Observation.from_arrays(
        np.zeros(variance.size),
        mask=mask,
        fwhm_arcmin=13.2,
        noise_variance_uK2=variance,
        spectrum="wmap7",
    )
    return section(
        "Sources, section VIII: null skies",
        "Skies like WMAP's W band at Nside 128, with uneven noise and the common mask. They hold no foregrounds, "
        "unlike the paper's end-to-end simulation.",
        f"The variance of the significance over {VARIANCE_SKIES} fresh skies, by the share of F that the mask leaves:",
        _variance_table(blank),
        f"Blind searches of {SEARCHED_SKIES} skies, at `tolerance: 0.2`:",
        _search_table(blank),
    )


def _variance_table(blank: pycore.Observation) -> str:
    inverse = InverseCovariance(blank)
    models = [bubble(), texture()]
    shares = measure_shares(inverse, models, skies=SearchSettings().variance_skies, seed=0)
    banks = [filter_bank(blank, *each) for each in zip(models, shares, strict=True)]
    squares = [np.zeros(bank.variance.shape) for bank in banks]
    for seed in range(VARIANCE_SKIES):
        filtered = inverse.filter(pycore.simulate(blank, seed=seed).data, accuracy=0.1)
        for bank, total in zip(banks, squares, strict=True):
            total += bank.significance(filtered) ** 2 / VARIANCE_SKIES
    rows = []
    for bank, total in zip(banks, squares, strict=True):
        share = bank.variance / bank.unmasked_variance[:, None]
        for low, high in (1, 3), (4, 10), (12, 90):
            sized = ((low <= bank.sizes_deg) & (bank.sizes_deg <= high))[:, None]
            zones = [
                sized & (a <= share) & (share < b)
                for a, b in ((0.25, 0.6), (0.6, 0.9), (0.9, np.inf))
            ]
            sizes = f"{low}–{high}" if high <= bank.sizes_deg[-1] else f"{bank.sizes_deg[-1]:g}"
            rows.append([bank.model.name, sizes, *(f"{total[zone].mean():.3f}" for zone in zones)])
    return table(["model", "sizes", "0.25 to 0.6", "0.6 to 0.9", "over 0.9"], rows)


def _search_table(blank: pycore.Observation) -> str:
    settings = SearchSettings(tolerance=0.2, patch_memory_mb=15, variance_skies=32)
    results = [
        search(pycore.simulate(blank, seed=seed), settings=settings, seed=seed)
        for seed in range(SEARCHED_SKIES)
    ]
    rows = []
    for name, (count, best_in_paper) in PAPER.items():
        counts = [len(result[name].candidates) for result in results]
        best = [
            max(each.ln_evidence_ratio for each in result[name].candidates) for result in results
        ]
        rows.append(
            [
                name,
                f"{np.mean(counts):.1f} ± {np.std(counts):.1f} ({count})",
                f"{np.median(best):.1f} ({best_in_paper})",
                f"{np.max(best):.1f}",
            ]
        )
    headings = "candidates (paper)", "median best ln ρ (paper)", "highest ln ρ"
    return table(["model", *headings], rows)
