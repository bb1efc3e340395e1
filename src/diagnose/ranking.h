/*
 * Decides which causes get a row, and in what order.
 */
#ifndef PCE_DIAGNOSE_RANKING_H
#define PCE_DIAGNOSE_RANKING_H

#include "diagnose/attribution.h"

/* Findings with cause and share set, largest first.  Outsiders are causes not in the catalogue. */
extern List *pce_rank_findings(const PceContrast *contrast, const PceAttribution *attribution,
							   List *outsiders);

#endif
