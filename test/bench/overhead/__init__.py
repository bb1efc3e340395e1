"""What recording costs: the benchmark behind `make bench-overhead`."""
