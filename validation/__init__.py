"""Long checks against the papers. `python -m validation` writes docs/validation.md."""
