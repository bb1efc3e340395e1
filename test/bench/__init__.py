"""The benchmarks. Each has a target in mk/, and its method in docs/."""
