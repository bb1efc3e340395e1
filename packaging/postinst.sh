#!/bin/sh
# An archive cannot carry capabilities, nor the server's group, whose number varies.
set -e

loader=${DPKG_ROOT:-}@BINDIR@/perfce-loader

if [ "$1" = configure ]; then
	# In this order: a change of owner drops capabilities.
	chown root:postgres "$loader"
	chmod 750 "$loader"
	setcap cap_bpf,cap_perfmon=ep "$loader" ||
		echo "perfce: $loader has no capabilities, so sampling will use /proc." >&2
fi
