/*
 * The tables that hold frames: a fixed set of segments in three tiers.  Each tier fills one segment
 * at a time, and retention empties whole segments, so nothing is ever deleted or vacuumed.
 *
 * These functions need a transaction, check no rights, and find nothing where the extension has not
 * been created.  A node is always named: NULL does not stand for this server here.
 */
#ifndef PCE_STORE_SEGMENTS_H
#define PCE_STORE_SEGMENTS_H

#include "record/ring_replay.h"

#include "nodes/pg_list.h"

typedef enum PceSegmentTier
{
	PCE_SEGMENTS_RAW,
	PCE_SEGMENTS_ROLLUP,
	PCE_SEGMENTS_KEPT, /* raw history of incidents */
	PCE_NUM_SEGMENT_TIERS
} PceSegmentTier;

#define PCE_NUM_SEGMENTS 16

/* Free until it is opened; the one that is open and not closed is being filled. */
typedef struct PceSegment
{
	const char *name;
	PceSegmentTier tier;
	Oid relid;
	TimestampTz opened; /* or DT_NOEND */
	TimestampTz closed; /* or DT_NOEND */
} PceSegment;

/* Changes when the extension is created anew; InvalidOid without it. */
extern Oid pce_store_schema(void);

/* The tier in which a stream is stored, unless it is kept. */
extern PceSegmentTier pce_stream_tier(PceStream stream);

/*
 * As in PceFrameSource.  They hold no lock on return, and wait for none: a segment that is locked
 * against readers is passed over with a warning.
 */
extern void pce_segments_load(PceSegmentTier tier, const char *node, PceStream stream,
							  TimestampTz since, TimestampTz until, PceFrames *frames);
extern void pce_segments_widen(PceSegmentTier tier, const char *node, PceStream stream,
							   TimestampTz since, TimestampTz until, PceExtent *extent);
extern PceExtent pce_segment_extent(const PceSegment *segment, const char *node, PceStream stream);

/* For the rest of the statement, a locked segment is an error, and is not passed over. */
extern void pce_segments_insist(void);

/* Waits until no segment is locked against readers, and keeps it so for the transaction. */
extern void pce_segments_pin(void);

/* Appends frames to the tier; merge appends only those that it lacks.  Both return the bytes. */
extern size_t pce_segments_append(PceSegmentTier tier, const char *node, PceStream stream,
								  const PceFrames *frames);
extern size_t pce_segments_merge(PceSegmentTier tier, const char *node, PceStream stream,
								 PceFrames *frames);

/* The names of the nodes that have ever had frames here. */
extern List *pce_segments_nodes(void);

extern void pce_segments_describe(PceSegment segments[PCE_NUM_SEGMENTS]);

/* Saves "opened" and "closed".  For the writer alone. */
extern void pce_segment_save(const PceSegment *segment);

/* On disk, with indexes; 0 if it is locked against readers. */
extern int64 pce_segment_bytes(const PceSegment *segment);
extern bool pce_segment_is_empty(const PceSegment *segment);

/* Empties and frees a segment, unless somebody is using it.  For the writer alone. */
extern bool pce_segment_free(PceSegment *segment);

/* Packs frames as a row holds them. */
extern bytea *pce_frames_bytea(const PceFrame *frames, size_t count);

/* What stands for a node's name in rows and file names. */
extern int64 pce_node_key(const char *node);

#endif
