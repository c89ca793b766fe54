"""Readers of the config, of maps and of tables."""
