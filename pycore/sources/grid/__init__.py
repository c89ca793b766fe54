"""Stage 1: matched filters q at every centre and size, and their Fisher information F.

Transforms of one C⁻¹d give q everywhere. F is its isotropic value times the share that the mask and
the noise leave, which null skies measure (`shares`). The thresholds' filters (`filters`) and the
grid that sums the evidence over the sphere (`evidence_grid`) both divide by it. None of this
depends on the map, so it serves every sky of an instrument.
"""

from pycore.sources.grid.evidence_grid import build_grids

__all__ = ["build_grids"]
