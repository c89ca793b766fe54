"""The recipe of Shaikh et al. 2019, for `sampler: paper`."""
