"""Results as files, figures and text."""
