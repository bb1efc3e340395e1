# The causal engine's benchmark.  docs/causal.md has the method.

# To PGXS, DATA means files to install, so the harness's own make must not inherit it.
unexport DATA

bench-causal: all ## Score the causal engine (DATA=folder of public sets, PARTS='sachs scale', FOLD=0)
	@PG_CONFIG='$(PG_CONFIG)' GES_PYTHON='$(GES_PYTHON)' PYTHONPATH=test $(PYTHON) -m bench.causal \
		$(if $(DATA),--data '$(DATA)') $(if $(FOLD),--fold $(FOLD)) $(PARTS)

.PHONY: bench-causal
