/*
 * Gives one text to every parser of /proc, sysfs and cgroup files, for the fuzzer and the seeded
 * test.  Aborts if a result breaks its contract.
 */
#ifndef PCE_HOST_PARSERS_H
#define PCE_HOST_PARSERS_H

extern void parse_as_every_host_file(const char *text);

#endif
