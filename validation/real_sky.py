"""Table 8 of Feeney et al. 2013, and a blind search, on Planck SMICA."""

import numpy as np

from pycore import Observation
from pycore.arrays import Real
from pycore.sources import Limits, Population, search
from pycore.sources.report.words import total_limit_is_priors
from validation.page import evidence, section, table

# Smallest and largest size, colatitude, longitude, ln ρ.
TABLE_8: dict[str, list[tuple[float, ...]]] = {
    "bubble": [
        (2, 6, 169.0, 187.5, -8.82),
        (3, 5, 167.2, 268.7, -7.79),
        (4, 14, 147.4, 207.1, -5.80),
        (4, 8, 123.2, 321.3, -7.17),
        (6, 8, 62.7, 220.4, -9.33),
        (14, 22, 136.6, 176.5, -5.96),
        (12, 20, 118.0, 212.0, -7.39),
        (20, 24, 75.8, 168.8, -9.46),
        (28, 35, 85.8, 166.3, -7.04),
        (22, 40, 126.8, 220.1, -5.67),
        (80, 90, 69.6, 61.9, -6.66),
    ],
    "texture": [
        (1, 3, 114.6, 22.1, -6.08),
        (1.5, 5, 168.7, 184.4, -3.12),
        (1.5, 4, 166.8, 268.8, -4.58),
        (1.5, 3, 72.4, 150.1, -5.57),
        (2, 15, 123.5, 321.0, -3.31),
        (2, 7, 123.2, 79.5, -4.73),
        (2, 4, 128.3, 93.5, -5.56),
        (2, 15, 147.4, 210.2, -2.06),
        (5, 10, 69.3, 202.1, -8.04),
        (8, 15, 119.3, 155.7, -7.71),
        (4, 15, 135.4, 172.1, -5.48),
        (7, 50, 120.7, 220.4, -5.84),
    ],
}
PAPERS_LIMITS = {"bubble": 4.0, "texture": 5.2}


def report(smica: Real, mask: Real) -> str:
    def observe(keep: Real | None) -> Observation:
        return Observation.from_arrays(
            smica, mask=keep, fwhm_arcmin=60, noise_rms_uK=2, spectrum="wmap7"
        )

    listed = {
        name: [Limits(lon, 90 - theta, high / 4, low, high) for low, high, theta, lon, _ in rows]
        for name, rows in TABLE_8.items()
    }
    whole, masked = (search(observe(keep), candidates=listed) for keep in (None, mask))
    blind = search(observe(mask))
    rows, differences = [], []
    for name, papers in TABLE_8.items():
        for index, (low, high, theta, lon, value) in enumerate(papers):
            ours = whole[name].candidates[index], masked[name].candidates[index]
            rows.append(
                [
                    f"{name} {index + 1}",
                    f"{lon}, {90 - theta:.1f}",
                    f"{low}–{high}",
                    f"{value:.2f}",
                    *map(evidence, ours),
                ]
            )
            differences.append(ours[0].ln_evidence_ratio - value)
    populations = [
        [
            name,
            limit,
            f"{masked[name].population.expected_number_upper95:.2f}",
            f"{blind[name].population.expected_number_upper95:.2f}",
            len(blind[name].candidates),
            evidence(blind[name].candidates[0]),
            f"{blind[name].population.paper_ln_bayes_factor:.2f}",
        ]
        for name, limit in PAPERS_LIMITS.items()
    ]
    counted = [_counted_row(name, result.population) for name, result in blind.items()]
    return section(
        "Sources, Table 8: the real sky",
        "The paper used WMAP7's W band with the KQ85 mask, and quotes ± 0.3. We use Planck 2018 SMICA (ESA and the "
        "Planck Collaboration) at Nside 128 and 60′, with the WMAP7 spectrum and a white floor of 2 µK. Centres range "
        "over a disc of a quarter of the largest size; the paper used the box around that disc.",
        table(["candidate", "l, b", "sizes", "paper", "full sky", "common mask"], rows),
        f"The full-sky values differ from the paper's by {np.sqrt(np.mean(np.square(differences))):.2f} rms and "
        f"{np.abs(differences).max():.2f} at most.",
        f"Eq. 31's 95% limits, with the common mask. Its f_sky is {observe(mask).f_sky:.3f} and the "
        "paper's 0.783; the limit goes roughly as 1/f_sky, and rises with each candidate.",
        table(
            ["model", "paper", "its candidates", "blind", "blind: candidates", "best ln ρ", "ln B"],
            populations,
        ),
        "The same blind search with every source counted, by eq. 5. The prior alone gives a limit of 9.5.",
        table(["model", "ln B", "95% limit"], counted),
    )


def _counted_row(name: str, population: Population) -> list[str]:
    limit = f"{population.total_number_upper95:.2f} ± {population.total_number_upper95_error:.2f}"
    return [
        name,
        f"{population.ln_bayes_factor:.2f} ± {population.ln_bayes_factor_error:.2f}",
        f"{limit}, which the prior's end sets" if total_limit_is_priors(population) else limit,
    ]
