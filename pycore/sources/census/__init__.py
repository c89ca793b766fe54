"""The population with every source counted, seen or not: eq. 5 of Feeney et al. 2013. Start at `posterior.py`."""

from pycore.sources.census.posterior import take_census

__all__ = ["take_census"]
