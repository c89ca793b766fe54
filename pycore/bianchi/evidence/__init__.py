"""The evidence and the posterior of a model, from the first proposal to the best fit."""
