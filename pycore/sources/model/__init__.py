"""What a source is: its profile and priors, its template, and the likelihood of its amplitude.

For a template t of unit amplitude, the map d and its covariance C, q = tᵀC⁻¹d is the matched filter
and F = tᵀC⁻¹t the Fisher information. A source of amplitude a has the likelihood ratio
exp(aq − a²F/2). Every later stage is a way to q and F.
"""
