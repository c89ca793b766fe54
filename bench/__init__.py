"""The benchmarks of docs/speed.md, which asv runs."""
