"""The dipole of the variance in discs (Akrami et al. 2014)."""

from pycore.anomalies.local_variance.statistic import LocalVariance, why_skipped

__all__ = ["LocalVariance", "why_skipped"]
