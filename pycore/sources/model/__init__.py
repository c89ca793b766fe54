"""What a source is: its profile, its priors and its template."""
