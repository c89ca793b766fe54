"""Table 8 of Feeney et al. 2013, and a blind search, on Planck SMICA."""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.sources import Limits, ModelResult, Population, SearchResult, search
from validation.page import Row, evidence, section, table
from validation.skies import real_sky


class _Listed(NamedTuple):
    """A published candidate."""

    size_min_deg: float
    size_max_deg: float
    colatitude_deg: float
    lon_deg: float
    ln_evidence_ratio: float

    @property
    def limits(self) -> Limits:
        return Limits(
            lon_deg=self.lon_deg,
            lat_deg=90 - self.colatitude_deg,
            radius_deg=self.size_max_deg / 4,
            size_min_deg=self.size_min_deg,
            size_max_deg=self.size_max_deg,
        )


TABLE_8 = {
    "bubble": [
        _Listed(2, 6, 169.0, 187.5, -8.82),
        _Listed(3, 5, 167.2, 268.7, -7.79),
        _Listed(4, 14, 147.4, 207.1, -5.80),
        _Listed(4, 8, 123.2, 321.3, -7.17),
        _Listed(6, 8, 62.7, 220.4, -9.33),
        _Listed(14, 22, 136.6, 176.5, -5.96),
        _Listed(12, 20, 118.0, 212.0, -7.39),
        _Listed(20, 24, 75.8, 168.8, -9.46),
        _Listed(28, 35, 85.8, 166.3, -7.04),
        _Listed(22, 40, 126.8, 220.1, -5.67),
        _Listed(80, 90, 69.6, 61.9, -6.66),
    ],
    "texture": [
        _Listed(1, 3, 114.6, 22.1, -6.08),
        _Listed(1.5, 5, 168.7, 184.4, -3.12),
        _Listed(1.5, 4, 166.8, 268.8, -4.58),
        _Listed(1.5, 3, 72.4, 150.1, -5.57),
        _Listed(2, 15, 123.5, 321.0, -3.31),
        _Listed(2, 7, 123.2, 79.5, -4.73),
        _Listed(2, 4, 128.3, 93.5, -5.56),
        _Listed(2, 15, 147.4, 210.2, -2.06),
        _Listed(5, 10, 69.3, 202.1, -8.04),
        _Listed(8, 15, 119.3, 155.7, -7.71),
        _Listed(4, 15, 135.4, 172.1, -5.48),
        _Listed(7, 50, 120.7, 220.4, -5.84),
    ],
}
PUBLISHED_LIMITS = {"bubble": 4.0, "texture": 5.2}
CANDIDATE_HEADINGS = ["candidate", "l, b", "sizes", "published", "full sky", "common mask"]
LIMIT_HEADINGS = [
    "model",
    "published",
    "listed candidates",
    "blind",
    "blind: candidates",
    "best ln ρ",
    "ln B",
]


def report(smica: Real, mask: Real) -> str:
    """The section `table-8`. The map is in µK."""
    masked_sky = real_sky(smica, mask, "wmap7")
    listed = {name: [each.limits for each in rows] for name, rows in TABLE_8.items()}
    whole = search(real_sky(smica, None, "wmap7"), candidates=listed)
    masked = search(masked_sky, candidates=listed)
    blind = search(masked_sky)

    differences = [
        ours.ln_evidence_ratio - theirs.ln_evidence_ratio
        for name, published in TABLE_8.items()
        for ours, theirs in zip(whole[name].candidates, published, strict=True)
    ]
    rms = np.sqrt(np.mean(np.square(differences)))
    limit_rows = [_limit_row(name, masked[name], blind[name]) for name in PUBLISHED_LIMITS]
    counted_rows = [_counted_row(name, result.population) for name, result in blind.items()]

    return section(
        "Sources, Table 8: the real sky",
        "Each candidate's ln ρ, with its centre and its range of sizes in degrees. Feeney et al. "
        "2013 used WMAP7's W band with the KQ85 mask, and quote ± 0.3. We use Planck 2018 SMICA "
        "(ESA and the Planck Collaboration) at Nside 128 and 60′, with the WMAP7 spectrum and a "
        "white floor of 2 µK. Centres range over a disc of a quarter of the largest size; they "
        "used the box around that disc.",
        table(CANDIDATE_HEADINGS, _candidate_rows(whole, masked)),
        f"The full-sky values differ from the published ones by {rms:.2f} rms and "
        f"{np.abs(differences).max():.2f} at most.",
        "The 95% limits on N̄ by their eq. 31, with the common mask. Its f_sky is "
        f"{masked_sky.f_sky:.3f} and theirs 0.783; the limit goes roughly as 1/f_sky, and rises "
        "with each candidate.",
        table(LIMIT_HEADINGS, limit_rows),
        "The same blind search with every source counted, by their eq. 5. The prior alone gives a "
        "limit of 9.5.",
        table(["model", "ln B", "95% limit"], counted_rows),
    )


def _candidate_rows(whole: SearchResult, masked: SearchResult) -> list[Row]:
    rows: list[Row] = []
    for name, published in TABLE_8.items():
        for index, listed in enumerate(published):
            row = [
                f"{name} {index + 1}",
                f"{listed.lon_deg}, {listed.limits.lat_deg:.1f}",
                f"{listed.size_min_deg}–{listed.size_max_deg}",
                f"{listed.ln_evidence_ratio:.2f}",
                evidence(whole[name].candidates[index]),
                evidence(masked[name].candidates[index]),
            ]
            rows.append(row)
    return rows


def _limit_row(name: str, listed: ModelResult, blind: ModelResult) -> Row:
    return [
        name,
        PUBLISHED_LIMITS[name],
        f"{listed.population.expected_number_upper95:.2f}",
        f"{blind.population.expected_number_upper95:.2f}",
        len(blind.candidates),
        evidence(blind.candidates[0]),
        f"{blind.population.paper_ln_bayes_factor:.2f}",
    ]


def _counted_row(name: str, population: Population) -> Row:
    ln_bayes_factor = f"{population.ln_bayes_factor:.2f} ± {population.ln_bayes_factor_error:.2f}"
    limit = f"{population.total_number_upper95:.2f} ± {population.total_number_upper95_error:.2f}"
    if population.total_number_limit_is_priors:
        limit += ", which the prior's end sets"
    return [name, ln_bayes_factor, limit]
