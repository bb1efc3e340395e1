# Tests on other major versions of PostgreSQL, from conda-forge.

NEWEST_VERSION := 18
VERSIONS ?= 16 17 $(NEWEST_VERSION)
SUITES ?= regress cluster
# Where VERSIONS_DIR/pgNN is looked for, and installed if absent. The server's user must reach it.
VERSIONS_DIR ?= $(if $(shell test -w /opt && echo yes),/opt,/var/tmp/perfce-$(shell id -u))

test-versions: ## Build without warnings and test on PostgreSQL 16 to 18 (VERSIONS=, SUITES=)
	@PYTHON='$(PYTHON)' RUN_OPTIONS='$(SUITES) $(if $(T),--only $(T))' \
		scripts/test-versions.sh '$(VERSIONS_DIR)' $(VERSIONS)

# For the test of pg_upgrade.
export NEWEST_PG_CONFIG = $(VERSIONS_DIR)/pg$(NEWEST_VERSION)/bin/pg_config

release-snapshot: ## Record what this version promises to later ones, in test/releases/
	@PG_CONFIG='$(PG_CONFIG)' $(PYTHON) scripts/release_snapshot.py test/releases/$(VERSION_PERFCE)

.PHONY: test-versions release-snapshot
