"""The recipe of Feeney et al. 2013, section V, for ``method: paper``.

It takes the place of the evidence stage, and stands apart from the rest: q and F both come from one
patch, which is smoothed and degraded to fit in memory. `recipe.evaluate` is its only way in.
"""
