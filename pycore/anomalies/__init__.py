"""The classic anomalies, among null skies in bulk."""
