"""The causal engine's benchmark; docs/causal.md has the method."""
