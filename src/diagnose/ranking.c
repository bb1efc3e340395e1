/*
 * Decides which causes get a row.
 *
 * A small share is usually the error of sampling, or a side effect: a busy CPU also slows flushes
 * and lock holders a little.  But a stall in which sessions only sleep has no side effects, and its
 * size is arbitrary.  Beside one, a cause is judged on the excess that remains.
 */
#include "diagnose/ranking.h"

#include "diagnose/verdict.h"

#define MIN_SHARE 0.1

/* Beside a stall: the part of the remaining excess, and the sessions, that make a second cause. */
#define MIN_REMAINING_SHARE 0.5
#define MIN_SESSIONS 0.3

/* What is left below this is spread over the rows; it is no finding. */
#define MIN_UNKNOWN 0.05

static double
share_asleep(const PceAttribution *attribution, int except)
{
	double share = 0;

	for (int cause = 0; pce_cause(cause) != NULL; cause++)
		for (int node = 0; node < PCE_NUM_NODES && cause != except; node++)
			if (pce_mechanisms[node].asleep)
				share += attribution->taken[cause][node];
	return share;
}

static bool
deserves_row(const PceContrast *contrast, const PceAttribution *attribution, int cause)
{
	double share = attribution->share[cause];
	double sessions = share * contrast->total_excess;

	if (share >= MIN_SHARE)
		return true;

	/* Whatever holds up a commit makes a queue behind its locks. */
	if (attribution->taken[cause][PCE_ROW_QUEUE] > share / 2)
		return false;
	return share >= 0.01 && share >= MIN_REMAINING_SHARE * (1 - share_asleep(attribution, cause)) &&
		   sessions >= fmax(MIN_SESSIONS, 2 * contrast->expected);
}

static int
by_share(const ListCell *a, const ListCell *b)
{
	const PceFinding *left = lfirst(a);
	const PceFinding *right = lfirst(b);

	if (left->share != right->share)
		return left->share > right->share ? -1 : 1;
	return strcmp(left->cause, right->cause);
}

static List *
add_finding(List *findings, const char *cause, double share)
{
	PceFinding *finding = pce_new_finding(cause);

	finding->share = share;
	return lappend(findings, finding);
}

List *
pce_rank_findings(const PceContrast *contrast, const PceAttribution *attribution, List *outsiders)
{
	List *findings = NIL;
	double total = 0;
	ListCell *cell;

	foreach (cell, outsiders)
		if (((PceFinding *) lfirst(cell))->share >= MIN_SHARE)
			findings = lappend(findings, lfirst(cell));
	for (int cause = 0; pce_cause(cause) != NULL; cause++)
		if (deserves_row(contrast, attribution, cause))
			findings = add_finding(findings, pce_cause(cause)->name, attribution->share[cause]);

	foreach (cell, findings)
		total += ((PceFinding *) lfirst(cell))->share;
	if (1 - total >= MIN_UNKNOWN)
		findings = add_finding(findings, "unknown", 1 - total);
	else
		foreach (cell, findings)
			((PceFinding *) lfirst(cell))->share /= total;
	list_sort(findings, by_share);
	return findings;
}
