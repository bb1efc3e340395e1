/*
 * Reading a sample's state from PostgreSQL's view and the kernel's.
 */
#include "diagnose/states.h"

#include "check.h"

static PceNode
state_of(const char *type, const char *event, PceKernelState kernel, const char *file)
{
	PceSample sample = {.db_time = true,
						.state = "active",
						.wait_type = type,
						.wait_event = event,
						.kernel_state = kernel,
						.syscall = file ? "write" : NULL,
						.file = file};

	return pce_sample_state(&sample);
}

static void
no_wait_event_is_not_always_cpu(void)
{
	CHECK_INT(state_of(NULL, NULL, PCE_KERNEL_RUNNING, NULL), PCE_CPU);
	CHECK_INT(state_of(NULL, NULL, PCE_KERNEL_UNKNOWN, NULL), PCE_CPU);
	CHECK_INT(state_of(NULL, NULL, PCE_KERNEL_RUNNABLE, NULL), PCE_RUN_QUEUE);
	CHECK_INT(state_of(NULL, NULL, PCE_KERNEL_DISK, NULL), PCE_PAGING);
	CHECK_INT(state_of(NULL, NULL, PCE_KERNEL_SLEEPING, "log pipe"), PCE_LOG_WRITE);
}

static void
a_woken_waiter_is_in_the_run_queue(void)
{
	CHECK_INT(state_of("LWLock", "WALWrite", PCE_KERNEL_SLEEPING, NULL), PCE_WAL_QUEUE);
	CHECK_INT(state_of("LWLock", "WALWrite", PCE_KERNEL_RUNNABLE, NULL), PCE_RUN_QUEUE);
}

static void
knows_each_version_s_spelling(void)
{
	CHECK_INT(state_of("IO", "WALSync", PCE_KERNEL_DISK, "WAL"), PCE_WAL_IO);
	CHECK_INT(state_of("IO", "WalSync", PCE_KERNEL_DISK, "WAL"), PCE_WAL_IO);
	CHECK_INT(state_of("IO", "BufFileRead", PCE_KERNEL_RUNNING, NULL), PCE_TEMP_IO);
	CHECK_INT(state_of("IO", "BuffileRead", PCE_KERNEL_RUNNING, NULL), PCE_TEMP_IO);
	CHECK_INT(state_of("IO", "SlruRead", PCE_KERNEL_RUNNING, NULL), PCE_SLRU);
	CHECK_INT(state_of("IO", "DataFileRead", PCE_KERNEL_DISK, "orders"), PCE_DATA_READ);
	CHECK_INT(state_of("Extension", "Anything", PCE_KERNEL_SLEEPING, NULL), PCE_OTHER_WAIT);
}

static void
an_idle_session_does_not_wait_for_a_slow_client(void)
{
	PceSample idle = {
		.state = "idle in transaction", .wait_type = "Client", .wait_event = "ClientRead"};

	CHECK_INT(pce_sample_state(&idle), PCE_IDLE);
	CHECK_INT(state_of("Client", "ClientWrite", PCE_KERNEL_SLEEPING, NULL), PCE_CLIENT);
}

int
main(void)
{
	RUN(no_wait_event_is_not_always_cpu);
	RUN(a_woken_waiter_is_in_the_run_queue);
	RUN(knows_each_version_s_spelling);
	RUN(an_idle_session_does_not_wait_for_a_slow_client);
	return check_done();
}
