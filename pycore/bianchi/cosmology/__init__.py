"""The model with no pattern: its parameters, its spectra, and their likelihood at high ℓ."""
