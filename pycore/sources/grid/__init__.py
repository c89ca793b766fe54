"""Stage 1: matched filters at every centre and size, and their Fisher information F."""

from pycore.sources.grid.evidence_grid import build_grids

__all__ = ["build_grids"]
