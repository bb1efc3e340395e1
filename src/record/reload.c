/*
 * Compares the sampler's own settings before and after a reload.  It has no session, so its values
 * are the server's defaults: those of the files, ALTER SYSTEM's included.
 */
#include "postgres.h"

#include "record/reload.h"

#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "record/events.h"

typedef struct Setting
{
	const char *name;
	const char *value;
	bool secret;
} Setting;

/* Numbers and choices hold no secret.  Of strings, only the server's own plain ones are trusted. */
static bool
may_be_secret(const struct config_generic *setting)
{
	static const char *const words[] = {".", "command", "conninfo", "key", "pass"};

	if (setting->vartype != PGC_STRING)
		return false;
	for (size_t i = 0; i < lengthof(words); i++)
		if (strstr(setting->name, words[i]) != NULL)
			return true;
	return false;
}

static int
compare_names(const void *left, const void *right)
{
	return strcmp(((const Setting *) left)->name, ((const Setting *) right)->name);
}

/* Returns them sorted by name. */
static Setting *
read_settings(int *count)
{
	int nall;
	struct config_generic **all = pce_all_settings(&nall);
	Setting *settings = palloc(nall * sizeof(Setting));

	*count = 0;
	for (int i = 0; i < nall; i++)
	{
		const char *name = all[i]->name;

		if (all[i]->context == PGC_INTERNAL)
			continue;

		/* The first shows units; but it checks rights, which takes a role and a transaction. */
		const char *value = (all[i]->flags & GUC_SUPERUSER_ONLY) == 0
								? GetConfigOptionByName(name, NULL, true)
								: GetConfigOption(name, true, false);

		settings[(*count)++] =
			(Setting){pstrdup(name), pstrdup(value ? value : ""), may_be_secret(all[i])};
	}
	qsort(settings, *count, sizeof(Setting), compare_names);
	return settings;
}

static const char *
shown(const char *value, bool secret)
{
	if (value[0] == '\0')
		return "''";
	return secret ? "(hidden)" : value;
}

void
pce_reload_settings(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "perfce reload", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int nold;
	int nnew;
	const Setting *old = read_settings(&nold);

	ProcessConfigFile(PGC_SIGHUP);

	const Setting *new = read_settings(&nnew);

	for (const Setting *setting = new; setting < new + nnew; setting++)
	{
		const Setting *before = bsearch(setting, old, nold, sizeof(Setting), compare_names);
		const char *old_value = before ? before->value : "";

		if (strcmp(old_value, setting->value) != 0)
			pce_emit_lasting_event(&(PceEvent){
				.kind = "setting",
				.subject = setting->name,
				.detail = psprintf("%s: %s -> %s", setting->name, shown(old_value, setting->secret),
								   shown(setting->value, setting->secret))});
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
