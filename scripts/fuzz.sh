#!/bin/sh
# Runs libFuzzer programs, each for some seconds: fuzz.sh SECONDS PROGRAM...
# The corpus grows beside the program, from the seeds in test/fuzz/corpus/NAME if there are any.
set -eu

seconds=$1
shift

for program; do
	name=${program##*/fuzz_}
	seeds=test/fuzz/corpus/$name
	[ -d "$seeds" ] || seeds=
	mkdir -p "$program.corpus"
	if "$program" -max_total_time="$seconds" -timeout=10 -artifact_prefix="$program." \
		"$program.corpus" ${seeds:+"$seeds"} >"$program.log" 2>&1; then
		echo "$name: $(tail -n 1 "$program.log")"
	else
		tail -n 60 "$program.log"
		exit 1
	fi
done
