"""Stage 2: from the filtered sky to candidates."""
