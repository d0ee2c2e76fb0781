"""Side-by-side measurements. Run through benchmarks/run."""
