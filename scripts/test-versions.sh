#!/bin/bash
# Builds and tests on each given major version: test-versions.sh DIRECTORY VERSION...
# A version that is not yet in DIRECTORY/pgVERSION is installed there from conda-forge.
# `make test-versions` sets PYTHON, and RUN_OPTIONS for run_tests.py.
set -uo pipefail

directory=$1
shift
export WERROR=1
passed=0
failed=0
log=$(mktemp)
trap 'rm -f "$log"' EXIT

provide() {
	local conda
	[ -x "$PG_CONFIG" ] && return
	conda=$(command -v micromamba || command -v mamba || command -v conda) || {
		echo "Install micromamba, or put PostgreSQL $1 in $directory/pg$1." >&2
		return 1
	}
	mkdir -p "$directory"
	"$conda" create --quiet --yes --prefix "$directory/pg$1" --override-channels \
		--channel conda-forge "postgresql=$1"
}

for version; do
	echo "== PostgreSQL $version"
	export PG_CONFIG=$directory/pg$version/bin/pg_config
	if ! provide "$version" || ! make -s -j"$(nproc)" all PG_CONFIG="$PG_CONFIG"; then
		failed=$((failed + 1))
		continue
	fi
	# shellcheck disable=SC2086 # a list of words
	"$PYTHON" scripts/run_tests.py $RUN_OPTIONS | tee "$log"
	read -r ok _ bad _ < <(tail -n 1 "$log" | grep -E '^[1-9][0-9]* passed, [0-9]+ failed$')
	passed=$((passed + ${ok:-0}))
	failed=$((failed + ${bad:-1}))
done

echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
