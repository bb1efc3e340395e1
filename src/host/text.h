/*
 * Reading the small text files of /proc, /sys and cgroups.
 *
 * Readers leave a string in the buffer, cut short if it does not fit.  A file that cannot be read
 * gives the empty string, in which the parsers find nothing, so most callers need no check.
 */
#ifndef PCE_HOST_TEXT_H
#define PCE_HOST_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Opens the formatted path for reading; -1 on failure. */
extern int pce_open_path(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Closes *fd if it is open, and sets it to -1. */
extern void pce_close(int *fd);

/* Reads an open file from its start, which makes the kernel write it afresh.  Returns buffer. */
extern const char *pce_reread(int fd, char *buffer, size_t size);

/* Opens, reads and closes the formatted path.  Returns buffer. */
extern const char *pce_read_path(char *buffer, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The start of the next line, or of the final '\0'. */
extern const char *pce_next_line(const char *text);

/* What follows the first "count" blank-separated words of the line, blanks skipped. */
extern const char *pce_skip_words(const char *text, int count);

/* The unsigned integer at the start, after blanks; else NaN, as for "max" and "-1". */
extern double pce_number(const char *text);

/* The same without rounding; else 0. */
extern uint64_t pce_integer(const char *text);

/* What follows "key" on the first line that starts with it and a blank or ':'; else "". */
extern const char *pce_keyed_line(const char *text, const char *key);

/* The number in a "key value" or "key: value" line; else NaN. */
extern double pce_keyed_number(const char *text, const char *key);

/* The number in a "name=value" word of this line; else NaN. */
extern double pce_assigned_number(const char *line, const char *name);

/* Copies as much as fits, and always terminates. */
extern void pce_copy_text(char *target, size_t size, const char *source, size_t length);

#endif
