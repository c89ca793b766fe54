"""C⁻¹, the inverse pixel covariance. Start at `inverse_covariance.py`."""
