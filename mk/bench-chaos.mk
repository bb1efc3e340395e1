bench-chaos: all ## Run every fault at two doses under pgbench (FAULTS="cpu lock" chooses, ARGS=--help)
	PG_CONFIG='$(PG_CONFIG)' PYTHONPATH=test $(PYTHON) test/bench/chaos_campaign.py $(ARGS) $(FAULTS)

.PHONY: bench-chaos
