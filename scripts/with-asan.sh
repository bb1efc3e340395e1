#!/bin/sh
# Runs a command whose test clusters have the extension built with sanitizers. The server itself is
# not instrumented, so it gets ASan's runtime preloaded: with-asan.sh RUNTIME COMMAND...
set -eu

runtime=$1
shift

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# An empty library that starts ASan before any other's constructor runs. If p11-kit's starts it,
# from inside a locale call, the server deadlocks.
gcc -fsanitize=address -fPIC -c -o "$work/first.o" -x c /dev/null
gcc -shared -Wl,-z,initfirst -o "$work/first.so" "$work/first.o"
chmod 755 "$work/first.so"

# PostgreSQL frees little at exit, and measures its stack by the addresses of locals.
SERVER_WRAPPER="env LD_PRELOAD=$runtime:$work/first.so \
ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1 \
UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1" "$@"
