"""The figure of the unmodulated spectrum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from pycore.arrays import Real
from pycore.dipole import constraints
from pycore.dipole.model import derived
from pycore.dipole.report.tables import BAND
from pycore.dipole.results import DipoleResult
from pycore.output.drawing import FILLS, logarithmic_x

# The lowest multipoles' posteriors have long tails, which may run off the top.
WIDE_MULTIPOLES = 3
# The fractions of C_ℓ that the lower panel always spans.
ALWAYS_SHOWN = (0.01, 1.0)


def spectrum_figure(result: DipoleResult) -> Figure:
    """The posterior of each C_ℓ, and below it the power that any modulation adds."""
    if result.settings.dimensions:
        figure = Figure(figsize=(9, 6.4), layout="constrained")
        upper, lowest = figure.subplots(2, sharex=True, height_ratios=[2.2, 1])
        _draw_spectrum(upper, result)
        _draw_added_power(lowest, result)
    else:
        figure = Figure(figsize=(9, 4.6), layout="constrained")
        lowest = figure.subplots()
        _draw_spectrum(lowest, result)
    logarithmic_x(lowest, "multipole ℓ")
    return figure


def _draw_spectrum(axes: Axes, result: DipoleResult) -> None:
    """A multipole shows its measurement, or its limit, or nothing."""
    assert result.spectrum_peaks is not None
    ell = np.arange(2, result.settings.lmax + 1)
    kinds = np.array(list(constraints.spectrum_kinds(result).values()))
    to_dl = ell * (ell + 1) / (2 * np.pi)
    given = result.fiducial_spectrum[ell] * to_dl

    def quantile(probability: float) -> Real:
        return np.quantile(result.spectrum[..., ell], probability, axis=(0, 1)) * to_dl

    measured = kinds == "measured"
    low = quantile(BAND["16"])[measured]
    high = quantile(BAND["84"])[measured]
    peaks = (result.spectrum_peaks[ell] * to_dl)[measured]
    axes.vlines(ell[measured], low, high, color=FILLS[0], linewidth=2, label="central 68%")
    axes.plot(ell[measured], peaks, ".", color="C0", label="posterior peak")
    tops = given.copy()
    tops[measured] = high

    for kind, probability, marker, label in (
        ("upper_limit", constraints.UPPER_QUANTILE, "v", "95% upper limit"),
        ("lower_limit", constraints.LOWER_QUANTILE, "^", "95% lower limit"),
    ):
        limited = kinds == kind
        if limited.any():
            tops[limited] = quantile(probability)[limited]
            axes.plot(ell[limited], tops[limited], marker, color="C1", label=label)
    axes.plot(ell, given, color="k", label="given spectrum")

    highest = np.maximum(tops, given)[min(WIDE_MULTIPOLES, ell.size - 1) :].max()
    highest = max(highest, peaks.max(initial=0.0))
    axes.set(ylabel="ℓ(ℓ+1)C$_ℓ$/2π (µK²)", ylim=(0, 1.3 * highest))
    has_gaps = (kinds == "unconstrained").any()
    _legend_above(axes, "Multipoles with no mark are not measured" if has_gaps else None)


def _draw_added_power(axes: Axes, result: DipoleResult) -> None:
    ell = np.arange(2, result.settings.lmax + 1)
    correction = derived.second_order_correction(result.spectrum, result.amplitudes_by_multipole)
    median = np.median(correction, axis=(0, 1))[ell]
    is_changed = ell >= result.settings.lmin - 1
    axes.plot(
        ell[is_changed], median[is_changed], color="C0", label="Δ$_ℓ$, added by the modulation"
    )
    axes.plot(ell, np.sqrt(2 / (2 * ell + 1)), "--", color="k", label="cosmic variance")
    axes.set(yscale="log", ylabel="fraction of C$_ℓ$")
    # Over less than two decades, matplotlib would label so many ticks that they touch.
    lowest, highest = axes.get_ylim()
    axes.set_ylim(min(lowest, ALWAYS_SHOWN[0]), max(highest, ALWAYS_SHOWN[1]))
    axes.yaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    _legend_above(axes)


def _legend_above(axes: Axes, title: str | None = None) -> None:
    """Inside the panel it could hide a point."""
    axes.legend(
        title=title, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9, frameon=False
    )
