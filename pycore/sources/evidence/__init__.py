"""Stage 3: each candidate's evidence ratio. Start at `candidate.py`."""
