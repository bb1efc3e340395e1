/*
 * Writes made-up history, a span of one stream to a line: the stream, a space, and its frames in
 * hex. The last line, on standard error, is the CPU time of encoding, in microseconds a slice.
 *
 * Usage: generate SINCE SECONDS SESSIONS QUERIES SEED CHURN BLOCKED TEXT
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "synthetic.h"

#define BLOCK_BYTES ((size_t) 1300 * 1024)

static void
print_span(PceStream stream, PceBytes *packed)
{
	printf("%d ", stream);
	for (size_t i = 0; i < packed->count; i++)
	{
		putchar_unlocked("0123456789abcdef"[packed->items[i] >> 4]);
		putchar_unlocked("0123456789abcdef"[packed->items[i] & 15]);
	}
	putchar('\n');
	packed->count = 0;
}

static long
number(const char *text)
{
	return strtol(text, NULL, 10);
}

int
main(int argc, char **argv)
{
	if (argc != 9)
		return 2;

	int64_t since = number(argv[1]) * PCE_SECOND_US;
	int64_t until = since + number(argv[2]) * PCE_SECOND_US;
	Workload workload = {number(argv[5]), (int) number(argv[3]), (int) number(argv[4]),
						 number(argv[6]), number(argv[7]),		 argv[8]};
	PceCodecArena lasting = heap_arena();
	PceCodecArena scratch = heap_arena();
	PceEncoder encoders[PCE_NUM_RAW_STREAMS];
	PceBytes packed[PCE_NUM_RAW_STREAMS] = {0};
	clock_t encoding = 0;

	for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS; stream++)
		encoders[stream] =
			(PceEncoder){stream, heap_arena(), BLOCK_BYTES, (since + PCE_TIME_LIMIT) / 1000};
	for (int64_t ts = since; ts < until; ts += PCE_SECOND_US)
	{
		const PceSlice *slice = synthetic_slice(&scratch, &workload, ts);

		for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS; stream++)
		{
			clock_t start = clock();
			const PceFrame *frame = pce_encode(&encoders[stream], slice);

			encoding += clock() - start;
			pce_frames_pack(&lasting, frame, 1, &packed[stream]);
			if ((ts + PCE_SECOND_US) % pce_streams[stream].span_us == 0 ||
				ts + PCE_SECOND_US == until)
				print_span(stream, &packed[stream]);
		}
		scratch.reset(scratch.owner);
	}
	fprintf(stderr, "%.0f\n", 1e6 * (double) encoding / CLOCKS_PER_SEC / (double) number(argv[2]));
	return 0;
}
