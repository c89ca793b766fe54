"""The spiral pattern: its coefficients, its map, and its matched filter."""
