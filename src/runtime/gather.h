/*
 * gather.h
 *		Decides how long small writes gather before the sequencer's next round.
 */
#ifndef WEIR_RUNTIME_GATHER_H
#define WEIR_RUNTIME_GATHER_H

#include "shared/cluster.h"

/* Needs the cluster's lock.  crowd is as in SequencerRound. */
extern void weir_gather_after_round(Gathering *gathering, int crowd, TimestampTz now);

/* For one who waits for results: what has gathered so far is placed at once.  Takes it. */
extern void weir_gather_cut_short(SharedDatabase *db);

#endif
