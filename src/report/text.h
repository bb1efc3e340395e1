/*
 * Makes recorded text, which anyone who can connect has a hand in, safe to show.
 *
 * pce_text_clean() comes first: the rest take its result, or text of our own.  All results are in
 * the current memory context.
 */
#ifndef PCE_REPORT_TEXT_H
#define PCE_REPORT_TEXT_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

/* True if block and box characters will reach the client. */
extern bool pce_text_unicode(void);

/*
 * One line that is valid in the database's encoding: white space is folded, and "?" stands for each
 * invalid byte and for each character that would steer a terminal.  NULL gives "".
 */
extern char *pce_text_clean(const char *text);

/* The terminal columns that the widest line takes. */
extern int pce_text_width(const char *text);

/* Cuts each line to this many columns, ending those that were cut with "...". */
extern char *pce_text_clip(const char *text, int width);

/* Breaks each line at spaces into at most max_lines of this many columns, and clips the rest. */
extern char *pce_text_wrap(const char *text, int width, int max_lines);

/* Cleans, then clips. */
extern char *pce_text_brief(const char *text, int width);

/* The Unicode code point at *text, which it steps over; U+FFFD if Unicode lacks it. */
extern uint32 pce_text_next(const char **text);

/* "2026-03-04 03:02:11+00" in the session's time zone, whatever its DateStyle; 0 to 6 decimals. */
extern char *pce_text_time(TimestampTz ts, int decimals);

/* Adds an item to a list, after the separator unless it is the first. */
extern void pce_text_add(StringInfo list, const char *separator, const char *item);

#endif
