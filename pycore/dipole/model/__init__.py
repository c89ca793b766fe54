"""The modulated sky: its operator, its priors, and what follows from its parameters."""
