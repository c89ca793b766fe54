"""Ranks, threads, random streams and progress."""
