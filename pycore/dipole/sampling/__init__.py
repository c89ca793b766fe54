"""The chains: their moves, their goals, and the bridge that gives the Bayes factor."""
