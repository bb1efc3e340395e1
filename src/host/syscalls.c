/*
 * Syscall names by number, from the numbers in the system's own headers.
 */
#include "host/syscalls.h"

#include <stddef.h>
#include <sys/syscall.h>

typedef struct Syscall
{
	const char *name;
	bool takes_fd;
} Syscall;

#define ON_FILE(name) [SYS_##name] = {#name, true}
#define PLAIN(name) [SYS_##name] = {#name, false}

/* clang-format off */
static const Syscall syscalls[] = {
	ON_FILE(read), ON_FILE(write), ON_FILE(pread64), ON_FILE(pwrite64),
	ON_FILE(readv), ON_FILE(writev), ON_FILE(preadv), ON_FILE(pwritev),
	ON_FILE(preadv2), ON_FILE(pwritev2), ON_FILE(fsync), ON_FILE(fdatasync),
	ON_FILE(sync_file_range), ON_FILE(syncfs), ON_FILE(fallocate), ON_FILE(ftruncate),
	ON_FILE(fadvise64), ON_FILE(readahead), ON_FILE(lseek), ON_FILE(close),
	ON_FILE(fstat), ON_FILE(fcntl), ON_FILE(flock), ON_FILE(ioctl),
	ON_FILE(getdents64), ON_FILE(sendto), ON_FILE(recvfrom), ON_FILE(sendmsg),
	ON_FILE(recvmsg), ON_FILE(sendmmsg), ON_FILE(recvmmsg), ON_FILE(connect),
	ON_FILE(accept), ON_FILE(accept4), ON_FILE(shutdown), ON_FILE(setsockopt),
	ON_FILE(getsockopt), ON_FILE(getsockname), ON_FILE(sendfile), ON_FILE(splice),
	ON_FILE(copy_file_range),

	PLAIN(openat), PLAIN(newfstatat), PLAIN(statx), PLAIN(statfs),
	PLAIN(faccessat), PLAIN(readlinkat), PLAIN(unlinkat), PLAIN(mkdirat),
	PLAIN(linkat), PLAIN(symlinkat), PLAIN(renameat2), PLAIN(truncate),
	PLAIN(sync), PLAIN(msync), PLAIN(mmap), PLAIN(munmap),
	PLAIN(mremap), PLAIN(mprotect), PLAIN(madvise), PLAIN(brk),
	PLAIN(futex), PLAIN(semop), PLAIN(semtimedop), PLAIN(shmat),
	PLAIN(shmdt), PLAIN(nanosleep), PLAIN(clock_nanosleep), PLAIN(sched_yield),
	PLAIN(restart_syscall), PLAIN(epoll_create1), PLAIN(epoll_ctl), PLAIN(epoll_pwait),
	PLAIN(ppoll), PLAIN(pselect6), PLAIN(signalfd4), PLAIN(pipe2),
	PLAIN(socket), PLAIN(clone), PLAIN(execve), PLAIN(wait4),
	PLAIN(waitid), PLAIN(exit), PLAIN(exit_group), PLAIN(kill),
	PLAIN(tgkill), PLAIN(rt_sigaction), PLAIN(rt_sigprocmask), PLAIN(rt_sigsuspend),
	PLAIN(rt_sigtimedwait), PLAIN(setitimer), PLAIN(getrusage), PLAIN(getrandom),
	PLAIN(getpid), PLAIN(io_getevents), PLAIN(io_submit), PLAIN(io_uring_enter),
	PLAIN(bpf),

#ifdef __x86_64__
	/* Newer architectures have only these calls' successors. */
	PLAIN(open), PLAIN(stat), PLAIN(lstat), PLAIN(access),
	PLAIN(readlink), PLAIN(unlink), PLAIN(mkdir), PLAIN(rmdir),
	PLAIN(link), PLAIN(rename), PLAIN(renameat), PLAIN(poll),
	PLAIN(select), PLAIN(epoll_wait), PLAIN(pause), PLAIN(fork),
	PLAIN(vfork),
#endif
};
/* clang-format on */

static bool
is_listed(long number)
{
	return number >= 0 && (size_t) number < sizeof(syscalls) / sizeof(syscalls[0]) &&
		   syscalls[number].name != NULL;
}

const char *
pce_syscall_name(long number)
{
	if (number < 0)
		return NULL;
	return is_listed(number) ? syscalls[number].name : "other";
}

bool
pce_syscall_takes_fd(long number)
{
	return is_listed(number) && syscalls[number].takes_fd;
}
