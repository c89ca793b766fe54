"""The likelihood of a modulation as a plain function, for a sampler of the user's own."""
