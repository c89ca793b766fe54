"""The map held against its description. Start at `screening.py`."""
