/*
 * Assertions for the unit tests.  A failed check reports itself and the test goes on.
 *
 *	static void adds_up(void) { CHECK_INT(1 + 1, 2); }
 *	int main(void) { RUN(adds_up); return check_done(); }
 *
 * RUN prints "ok NAME" or "not ok NAME", which `make test` counts.
 */
#ifndef PCE_CHECK_H
#define PCE_CHECK_H

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) check_that((condition), __FILE__, __LINE__, "%s", #condition)
#define CHECK_MSG(condition, ...) check_that((condition), __FILE__, __LINE__, __VA_ARGS__)
#define CHECK_INT(got, want)                                                                       \
	check_int((long long) (got), (long long) (want), __FILE__, __LINE__, #got)
#define CHECK_NEAR(got, want, tolerance)                                                           \
	check_near((got), (want), (tolerance), __FILE__, __LINE__, #got)
#define CHECK_STR(got, want) check_str((got), (want), __FILE__, __LINE__, #got)
#define RUN(test) check_run(test, #test)

static int check_failures;

__attribute__((format(printf, 4, 5))) static inline bool
check_that(bool holds, const char *file, int line, const char *format, ...)
{
	va_list arguments;

	if (holds)
		return true;
	check_failures++;
	printf("# %s:%d: failed: ", file, line);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
	return false;
}

static inline bool
check_int(long long got, long long want, const char *file, int line, const char *what)
{
	return check_that(got == want, file, line, "%s is %lld, not %lld", what, got, want);
}

/* NaN is near nothing. */
static inline bool
check_near(double got, double want, double tolerance, const char *file, int line, const char *what)
{
	return check_that(fabs(got - want) <= tolerance, file, line, "%s is %.10g, not %.10g +- %g",
					  what, got, want, tolerance);
}

static inline bool
check_str(const char *got, const char *want, const char *file, int line, const char *what)
{
	return check_that(got != NULL && strcmp(got, want) == 0, file, line, "%s is \"%s\", not \"%s\"",
					  what, got != NULL ? got : "(null)", want);
}

static inline void
check_run(void (*test)(void), const char *name)
{
	int before = check_failures;

	test();
	printf("%s %s\n", check_failures == before ? "ok" : "not ok", name);
	/* A sanitizer's abort in a later test would lose buffered lines. */
	fflush(stdout);
}

/* The program's exit status. */
static inline int
check_done(void)
{
	return check_failures > 0;
}

#endif
