/*
 * The KPIs of the machine and of the server's cgroups, for the sampler.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "miscadmin.h"

#include "host/clock.h"
#include "host/machine.h"
#include "record/host_kpis.h"
#include "record/neighbors.h"

StaticAssertDecl(PCE_MAX_READING_DETAILS <= PCE_MAX_HOST_DETAILS, "the slice must have room");

static PceMachine *
open_machine(void)
{
	PceDisk disks[2];
	int ndisks = 0;

	/* A server process works in the data directory. */
	if (pce_disk_under(DataDir, &disks[ndisks]))
		ndisks++;
	if (pce_disk_under(XLOGDIR, &disks[ndisks]))
		ndisks++;
	return pce_machine_open("", disks, ndisks);
}

void
pce_host_kpis_fill(PceSlice *slice)
{
	static PceMachine *machine;
	const PceReadings *readings;

	if (machine == NULL && (machine = open_machine()) == NULL)
		return;
	readings = pce_machine_read(machine, pce_monotonic_seconds());

	for (int kpi = 0; kpi < PCE_NUM_KPIS; kpi++)
		if (isfinite(readings->kpis[kpi]))
			slice->kpis[kpi] = readings->kpis[kpi];
	for (int i = 0; i < readings->ndetails; i++)
	{
		PceDetail *detail = &slice->details[slice->ndetails++];

		*detail = readings->details[i];
		detail->subject = pce_printable_name(detail->subject);
	}
}
