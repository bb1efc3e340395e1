/*
 * The settings that several parts read.
 */
#include "settings.h"

#include <limits.h>
#include <unistd.h>

#include "postmaster/postmaster.h"
#include "utils/guc.h"

#define HOST_NAME_SIZE 256

bool pce_enabled = true;
char *pce_database;
int pce_analysis_memory_kb = 256 * 1024;
bool pce_preloaded;

static char *node_setting;

void
pce_define_settings(void)
{
	DefineCustomIntVariable("perfce.analysis_memory", "Most memory that one analysis may use.",
							NULL, &pce_analysis_memory_kb, 256 * 1024, 1024, MAX_KILOBYTES,
							PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomBoolVariable("perfce.enabled", "Records history.", NULL, &pce_enabled, true,
							 PGC_SIGHUP, 0, NULL, NULL, NULL);

	/* The server refuses to define a start-up setting any later. */
	if (!pce_preloaded)
	{
		pce_database = "postgres";
		return;
	}
	DefineCustomStringVariable("perfce.database", "Database that stores the history.", NULL,
							   &pce_database, "postgres", PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("perfce.node", "This server's name in stored history.",
							   "Empty means the host name and port.", &node_setting, "",
							   PGC_POSTMASTER, 0, NULL, NULL, NULL);
}

const char *
pce_node_name(void)
{
	static char name[HOST_NAME_SIZE + sizeof(":65535")];

	if (node_setting != NULL && node_setting[0] != '\0')
		return node_setting;
	if (name[0] == '\0')
	{
		char host[HOST_NAME_SIZE] = "";

		if (gethostname(host, sizeof(host) - 1) != 0)
			strlcpy(host, "localhost", sizeof(host));
		snprintf(name, sizeof(name), "%s:%d", host, PostPortNumber);
	}
	return name;
}

void
pce_require_preload(void)
{
	if (!pce_preloaded)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("perfce is not recording, because it was not preloaded"),
				errhint("Add \"perfce\" to shared_preload_libraries and restart the server."));
}
