/*
 * The diagnosis as a Graphviz graph, with the blamed paths lit.
 */
#include "report/report.h"

#include <math.h>

#include "report/escape.h"
#include "report/text.h"
#include "units.h"

#define LABEL_WIDTH 36
#define LABEL_LINES 4

/* Vermilion against grey, with a thicker line: it needs no colour vision. */
#define LIT "color=\"#d55e00\""

static void
append_name(StringInfo out, const char *name)
{
	pce_append_dot(out, pce_text_clean(name));
}

static void
append_lit_node(StringInfo out, const char *name, const char *note)
{
	appendStringInfoString(out, "  ");
	append_name(out, name);
	appendStringInfoString(out, " [" LIT ", fontcolor=black, penwidth=2");
	if (note != NULL)
	{
		appendStringInfoString(out, ", fillcolor=\"#fbe9dc\", label=");
		pce_append_dot(out,
					   psprintf("%s\n%s", pce_text_clean(name),
								pce_text_wrap(pce_text_clean(note), LABEL_WIDTH, LABEL_LINES)));
	}
	appendStringInfoString(out, "];\n");
}

static void
append_edge(StringInfo out, const PceFlow *flow)
{
	if (flow->share > 0)
	{
		append_lit_node(out, flow->from, NULL);
		append_lit_node(out, flow->to, NULL);
	}
	appendStringInfoString(out, "  ");
	append_name(out, flow->from);
	appendStringInfoString(out, " -> ");
	append_name(out, flow->to);
	if (flow->share > 0)
		appendStringInfo(out, " [" LIT ", penwidth=%.1f, label=\" %s\"]",
						 1.5 + 3 * fmin(flow->share, 1),
						 pce_format_quantity(flow->share, "fraction").text);
	appendStringInfoString(out, ";\n");
}

void
pce_report_dot(StringInfo out, const PceRequest *request)
{
	const PceDiagnosis *diagnosis = pce_diagnose(request);
	ListCell *cell;

	appendStringInfo(out, "digraph perfce {\n  comment=\"perfce report, version %d\";\n  label=",
					 PCE_REPORT_VERSION);
	pce_append_dot(out, psprintf("%s to %s", pce_text_time(diagnosis->window.since, 0),
								 pce_text_time(diagnosis->window.until, 0)));
	appendStringInfoString(
		out, ";\n"
			 "  graph [rankdir=LR, fontname=Helvetica];\n"
			 "  node [shape=box, style=\"rounded,filled\", fillcolor=white, color=gray60,"
			 " fontcolor=gray40, fontname=Helvetica];\n"
			 "  edge [color=gray70, fontname=Helvetica];\n");
	foreach (cell, diagnosis->flows)
		append_edge(out, lfirst(cell));
	foreach (cell, diagnosis->findings)
	{
		const PceFinding *finding = lfirst(cell);

		append_lit_node(out, finding->cause, finding->culprit ? finding->culprit : "");
	}
	append_lit_node(out, diagnosis->target, diagnosis->symptom);
	appendStringInfoString(out, "}\n");
}
