"""Where a map lies among null skies: p-values, scans and joint p-values."""
