/*
 * Preloaded into a server, shifts its time of day by the seconds in the file $CLOCK_OFFSET_FILE.
 *
 * libfaketime will not do: PostgreSQL 15 forks its workers from a signal handler that interrupts
 * select(), and there libfaketime has switched itself off.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	const char *path = getenv("CLOCK_OFFSET_FILE");
	int saved_errno = errno;
	int file = path != NULL ? open(path, O_RDONLY) : -1;
	char offset[32] = "";
	struct timespec real;

	if (file >= 0)
	{
		if (read(file, offset, sizeof(offset) - 1) < 0)
			abort();
		close(file);
	}
	clock_gettime(CLOCK_REALTIME, &real);
	tv->tv_sec = real.tv_sec + strtol(offset, NULL, 10);
	tv->tv_usec = real.tv_nsec / 1000;
	errno = saved_errno;
	return 0;
}
