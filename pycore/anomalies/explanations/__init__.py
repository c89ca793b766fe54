"""Whether what another analysis has fitted explains the statistics."""
