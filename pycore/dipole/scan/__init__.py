"""Modulation by scale: the scan of the step's lmax, and the vector in bands of ℓ."""
