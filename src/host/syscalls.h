/*
 * This architecture's syscalls, as far as a database server makes them.
 */
#ifndef PCE_HOST_SYSCALLS_H
#define PCE_HOST_SYSCALLS_H

#include <stdbool.h>

/* A static string: "other" for a syscall that is not listed, NULL for a negative number. */
extern const char *pce_syscall_name(long number);

/* True if its first argument is the descriptor of the file that it works on. */
extern bool pce_syscall_takes_fd(long number);

#endif
