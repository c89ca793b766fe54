"""Ranks, threads, random streams, checkpoints and progress."""
