/*
 * perfce-loader: loads the embedded BPF programs, sends their descriptors to its caller and exits.
 *
 * It is the only part of perfce that holds capabilities, so it takes no input at all: no argument,
 * environment or file.  Standard output must be a Unix socket.  On failure it writes two lines to
 * standard error, the reason and the remedy.
 */
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "records.h"
#include "host/syscalls.h"

__asm__(".pushsection .rodata\n"
		".balign 8\n"
		"object_start: .incbin \"" PCE_BPF_OBJECT "\"\n"
		"object_end:\n"
		".popsection");
extern const char object_start[] __attribute__((visibility("hidden")));
extern const char object_end[] __attribute__((visibility("hidden")));

static _Noreturn void
fail(const char *reason, int error, const char *remedy)
{
	(void) fprintf(stderr, "%s%s%s\n%s\n", reason, error ? ": " : "", error ? strerror(error) : "",
				   remedy);
	exit(EXIT_FAILURE);
}

static bool
has_capability(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, sets) == 0 &&
		   (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

static void
check_preconditions(void)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
		fail("the kernel's type information, /sys/kernel/btf/vmlinux, cannot be read", errno,
			 "Use a kernel built with CONFIG_DEBUG_INFO_BTF, and mount /sys.");
	if (has_capability(CAP_BPF) && has_capability(CAP_PERFMON))
		return;
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		fail("the server runs with no_new_privs, which denies the loader its capabilities", 0,
			 "Set NoNewPrivileges=no in the systemd unit and drop the seccomp settings that "
			 "imply it, or allow privilege escalation in the container.");
	fail(
		"the loader lacks the capabilities cap_bpf and cap_perfmon", 0,
		"As root, run \"setcap cap_bpf,cap_perfmon=ep\" on perfce-loader, on a file system that is "
		"not mounted nosuid.");
}

static struct bpf_object *
load_programs(void)
{
	struct pce_bpf_policy policy = {.owner_uid = getuid(), .owner_gid = getgid()};
	struct bpf_object *object = bpf_object__open_mem(object_start, object_end - object_start, NULL);
	struct bpf_map *frozen = object ? bpf_object__find_map_by_name(object, ".rodata.policy") : NULL;

	for (int number = 0; number < PCE_BPF_MAX_SYSCALLS; number++)
		policy.takes_fd[number] = pce_syscall_takes_fd(number);
	if (frozen == NULL || bpf_map__set_initial_value(frozen, &policy, sizeof(policy)) != 0)
		fail("the loader cannot open its BPF programs", errno,
			 "Rebuild it with libbpf 1.0 or later.");
	if (bpf_object__load(object) != 0)
		fail("the kernel refused the BPF programs", errno,
			 "They need Linux 5.15 or later, the host's user namespace, and no seccomp filter or "
			 "lockdown against bpf(). Run \"perfce-loader --check\" as root for details.");
	return object;
}

static int
attach(struct bpf_object *object, const char *program)
{
	struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, program));

	if (link == NULL)
		fail("the kernel refused to attach a BPF program to a tracepoint", errno,
			 "Use a kernel built with CONFIG_BPF_EVENTS.");
	return bpf_link__fd(link);
}

static void
send_descriptors(const int fds[PCE_BPF_NUM_FDS])
{
	__u32 version = PCE_BPF_VERSION;
	struct iovec payload = {&version, sizeof(version)};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(PCE_BPF_NUM_FDS * sizeof(int))] = {0};
	struct msghdr message = {.msg_iov = &payload,
							 .msg_iovlen = 1,
							 .msg_control = control,
							 .msg_controllen = sizeof(control)};
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(PCE_BPF_NUM_FDS * sizeof(int));
	memcpy(CMSG_DATA(rights), fds, PCE_BPF_NUM_FDS * sizeof(int));
	if (sendmsg(STDOUT_FILENO, &message, MSG_NOSIGNAL) < 0)
		fail("the loader cannot send its descriptors", errno, "");
}

int
main(int argc, char **argv)
{
	bool check_only = argc == 2 && strcmp(argv[1], "--check") == 0;
	struct stat output;
	struct bpf_object *object;
	int fds[PCE_BPF_NUM_FDS];

	clearenv();
	if (!check_only &&
		(argc != 1 || fstat(STDOUT_FILENO, &output) != 0 || !S_ISSOCK(output.st_mode)))
		fail("perfce-loader is started by PostgreSQL's perfce extension", 0,
			 "Run \"perfce-loader --check\" as the server's user to see whether eBPF works.");

	/* The verifier's log can hold kernel addresses. */
	if (!check_only || getuid() != 0)
		libbpf_set_print(NULL);

	check_preconditions();
	object = load_programs();
	fds[PCE_BPF_FD_ITERATOR] =
		bpf_program__fd(bpf_object__find_program_by_name(object, "pce_threads"));
	fds[PCE_BPF_FD_CONTROL] = bpf_object__find_map_fd_by_name(object, "control");
	fds[PCE_BPF_FD_EXIT_RING] = bpf_object__find_map_fd_by_name(object, "exit_ring");

	/* In this order, so that no exit is noted and then never collected. */
	fds[PCE_BPF_FD_FREE_LINK] = attach(object, "pce_free");
	fds[PCE_BPF_FD_EXIT_LINK] = attach(object, "pce_exit");

	if (check_only)
		puts("the BPF programs load");
	else
		send_descriptors(fds);
	return EXIT_SUCCESS;
}
