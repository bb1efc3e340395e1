/*
 * Gives the same text to every parser of /proc, sysfs and cgroup files.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "host_parsers.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);

	parse_as_every_host_file(text);
	free(text);
	return 0;
}
