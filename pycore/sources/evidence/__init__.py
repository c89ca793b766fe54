"""Stage 3: each candidate's evidence ratio ρ, the likelihood ratio integrated over its limits.

q comes from the whole sky, and F from an estimate of its share near the candidate (`local_share`),
less what the marginalised foregrounds take (`foreground_loss`). They make a likelihood about its
centre (`likelihood`), over limits that may first grow (`growth`). That is integrated (`quadrature`
or `nested_sampling`), and then corrected to the exact F (`correction`), again if need be
(`integral`). The posterior gives the `errors`. `candidate` takes one candidate through these steps,
and `measurer` spreads many over the ranks.
"""
