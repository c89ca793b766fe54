"""The recipe of Feeney et al. 2013, for `method: paper`."""
