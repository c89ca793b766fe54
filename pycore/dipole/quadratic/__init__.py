"""The likelihood to second order in v: the cross-check, and the statistic for calibration."""
