/*
 * Gives the same text to every parser of /proc, sysfs and cgroup files.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "host/cgroup.h"
#include "host/disks.h"
#include "host/proc_parse.h"
#include "host/stalls.h"
#include "host/text.h"

static void
parse_as_cgroups(const char *text)
{
	for (int controller = 0; controller < PCE_NUM_CONTROLLERS; controller++)
	{
		PceCgroup cgroup;

		if (!pce_cgroup_resolve(text, text, (PceController) controller, &cgroup))
			continue;
		do
			assert(strlen(cgroup.directory) >= cgroup.mount_length);
		while (pce_cgroup_ascend(&cgroup));
	}
}

static void
parse_as_process(const char *text)
{
	PceThreadState state = {.fd = -1};
	PceProcStat stat;

	if (pce_parse_proc_stat(text, &stat))
		assert(stat.parent_pid >= 0 && strlen(stat.name) < sizeof(stat.name));
	pce_parse_schedstat(text);
	pce_parse_syscall(text, &state);
	pce_parse_fd_target(text, &state);
	assert(state.fd >= -1 && strlen(state.path) < sizeof(state.path));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);
	PceReadings readings = {.seconds = 1};
	PcePaging paging = {0};

	parse_as_cgroups(text);
	parse_as_process(text);
	pce_parse_disk_stat(text);
	pce_parse_paging(text, "", &paging, &readings);
	assert(!(pce_assigned_number(pce_keyed_line(text, "8:0"), "wiops") < 0));
	free(text);
	return 0;
}
