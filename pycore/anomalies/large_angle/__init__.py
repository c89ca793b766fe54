"""The six statistics of the largest angles, which share one transform of the masked map."""
