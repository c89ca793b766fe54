"""Samplers, integrals and diagnostics that several analyses use."""
