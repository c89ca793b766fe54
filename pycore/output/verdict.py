"""A Bayes factor in words."""


def jeffreys_verdict(ln_bayes_factor: float, anomaly: str) -> str:
    """The Jeffreys scale, with its usual steps at 1, 2.5 and 5."""
    size = abs(ln_bayes_factor)
    if size < 1:
        return "inconclusive"
    strength = "weak" if size < 2.5 else "moderate" if size < 5 else "strong"
    return f"{strength} evidence {'for' if ln_bayes_factor > 0 else 'against'} {anomaly}"
