"""The recipe of McEwen et al. 2013, for `mask_method: noisy`."""
