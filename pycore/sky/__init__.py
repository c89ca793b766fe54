"""From files or arrays to one Observation, and the algebra that every analysis does on it."""
