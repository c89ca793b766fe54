"""Long checks against published results. `python -m validation` writes docs/validation.md."""
