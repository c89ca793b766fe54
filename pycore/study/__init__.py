"""Several runs from one config, and the comparison of finished runs. It names no analysis."""
