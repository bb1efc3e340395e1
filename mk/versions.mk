# Tests on other major versions of PostgreSQL, from conda-forge.

VERSIONS ?= 16 17 18
SUITES ?= regress cluster
# Where VERSIONS_DIR/pgNN is looked for, and installed if absent. The server's user must reach it.
VERSIONS_DIR ?= $(if $(shell test -w /opt && echo yes),/opt,/var/tmp/perfce-$(shell id -u))

test-versions: ## Build without warnings and test on PostgreSQL 16 to 18 (VERSIONS=, SUITES=)
	@PYTHON='$(PYTHON)' RUN_OPTIONS='$(SUITES) $(if $(T),--only $(T))' \
		scripts/test-versions.sh '$(VERSIONS_DIR)' $(VERSIONS)

.PHONY: test-versions
