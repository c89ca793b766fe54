"""The Sun's motion through the CMB, as the CMB's dipole gives it."""

# Over that of light.
SPEED = 0.00123
# Galactic.
LON_DEG = 264.0
LAT_DEG = 48.3
