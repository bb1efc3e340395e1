# The diagnosis benchmark; docs/benchmarks-incidents.md has the method and each part's options.

INCIDENTS = PYTHONPATH=test $(PYTHON) -m bench.incidents
INCIDENT_SEEDS = $(if $(SEEDS),--seeds $(SEEDS))

bench-incidents: ## Inject and score every incident, 40 min a seed (T='base ...' SEEDS=1,2,3)
	$(INCIDENTS) record $(INCIDENT_SEEDS) $(T:%='%')
	$(INCIDENTS) campaign
	$(INCIDENTS) score $(INCIDENT_SEEDS) $(T:%='%')

bench-incidents-score: ## Score the current build on the incidents already recorded
	$(INCIDENTS) score $(INCIDENT_SEEDS) $(T:%='%')

bench-incidents-healthy: ## Count false incidents in 30 healthy minutes
	$(INCIDENTS) healthy $(INCIDENT_SEEDS)

bench-incidents-doses: ## Predict the latency of doses left out of training
	$(INCIDENTS) doses $(INCIDENT_SEEDS)

bench-incidents-history: ## Time a diagnosis with a week of history stored, and with an hour
	$(INCIDENTS) history

.PHONY: bench-incidents $(addprefix bench-incidents-,score healthy doses history)
