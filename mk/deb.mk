# The Debian package, for the server that PG_CONFIG names.

deb: ## Build build/postgresql-NN-perfce_VERSION_ARCH.deb
	@PG_CONFIG='$(PG_CONFIG)' scripts/install-packages.sh build deb
	@PG_CONFIG='$(PG_CONFIG)' packaging/build-deb.sh $(VERSION_PERFCE) $(BUILD)

.PHONY: deb
