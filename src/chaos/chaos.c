/*
 * Sets up chaos experiments in the postmaster.
 */
#include "chaos/chaos.h"

#include "chaos/clients.h"
#include "chaos/runs.h"
#include "chaos/arming.h"
#include "store/journal.h"

void
pce_chaos_init(void)
{
	pce_chaos_define_settings();
	pce_journal_init();
	pce_runs_init();
	pce_clients_init();
}
