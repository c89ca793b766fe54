"""Stage 4: the population from its candidates alone."""
