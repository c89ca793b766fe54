"""The population with every source counted, seen or not. Start at `posterior.py`."""

from pycore.sources.census.posterior import take_census

__all__ = ["take_census"]
