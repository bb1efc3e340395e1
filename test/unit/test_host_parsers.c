/*
 * The parsers of /proc and cgroup files, on seeded jumbles of the lines that those files hold.
 */
#include <stdlib.h>

#include "check.h"
#include "host_parsers.h"

#define ROUNDS 300
#define LINES 40

/* Each # becomes a value. */
static const char *const lines[] = {
	"cpu  # # # # # # # # # #",
	"cpu0 # #",
	"MemTotal: # kB",
	"MemFree: # kB",
	"MemAvailable: # kB",
	"CommitLimit: #\nCommitted_AS: #",
	"some avg10=0.00 total=#",
	"pgmajfault #\ntotal_pgmajfault #",
	"workingset_refault_file #",
	"active_file #\ninactive_file #\nfile_dirty #",
	"nr_periods #\nnr_throttled #",
	"Tcp: OutSegs RetransSegs InErrs\nTcp: # # #",
	"  eth0: # # # # # # # # # #",
	"# # # # # # # # # # #",
	"8:0 #",
	"8:0 Read #\n8:0 Write #",
	"8:0 riops=# wiops=# rbps=# wbps=# rios=# wios=# rbytes=# wbytes=#",
	"# (a) b) D # # # # # # # # # # # # # # # # #",
	"0::/a/#",
	"#:cpu,memory,blkio:/a/#",
	"# # 0:1 / /c\\040g rw - cgroup2 none rw",
	"# # 0:1 /a /cg rw # - cgroup none rw,cpu,blkio",
	"/a/b/#/d (deleted)",
	"socket:[#]"};
static const char *const values[] = {
	"0",  "1",	 "2", "100000", "4294967296", "18446744073709551615", "99999999999999999999999",
	"-1", "max", ""};

#define PICK(array) ((array)[lrand48() % (sizeof(array) / sizeof((array)[0]))])

static char *
jumble(void)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	for (int i = 0; i < LINES; i++)
	{
		for (const char *at = PICK(lines); *at != '\0'; at++)
			if (lrand48() % 200 == 0)
				(void) fputc((int) (1 + lrand48() % 255), out);
			else if (*at == '#')
				(void) fputs(PICK(values), out);
			else
				(void) fputc(*at, out);
		(void) fputc('\n', out);
	}
	CHECK_INT(fclose(out), 0);

	/* A copy of its exact size, so that ASan sees a read past the end. */
	char *cut = strndup(text, lrand48() % (size + 1));

	free(text);
	return cut;
}

static void
any_text_keeps_the_contracts(void)
{
	srand48(1);
	for (int round = 0; round < ROUNDS; round++)
	{
		char *text = jumble();

		parse_as_every_host_file(text);
		free(text);
	}
}

int
main(void)
{
	RUN(any_text_keeps_the_contracts);
	return check_done();
}
