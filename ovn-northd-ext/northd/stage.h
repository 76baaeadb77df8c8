/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_STAGE_H
#define SPILLWAY_NORTHD_STAGE_H 1

/* Stages: the next step for one port.  No I/O, and no clock of its own. */

#include "openvswitch/dynamic-string.h"
#include "openvswitch/shash.h"
#include "spillway/lib/offload.h"
#include "spillway/northd/placement.h"

/* In milliseconds.  ovn-nb(5) describes them as "Offload Timers". */
struct offload_timers {
    unsigned int ready;
    unsigned int stage;
    unsigned int retry;
    unsigned int down;
    unsigned int shun;
    unsigned int retire;
};

/* The part of a southbound Offload row that is decided in stages. */
struct offload_row {
    int64_t seq_num;              /* 0 if there is no row. */
    enum offload_state stage;
    const char *backend;
    struct offload_placement placement;
    struct sset retired;
};

/* All empty if the backend has not written one. */
struct offload_ack {
    int64_t seq_num;
    struct sset ready;
    struct sset stale;
    struct sset down;
};

/* When things happened to one port.
 *
 * Times are those at which a fact was first read from the database, never at
 * which it was written, so a failed transaction does not make them wrong.
 * Losing them, as in a restart, only starts the timers again. */
struct offload_history {
    int64_t seq_num;
    long long int stage_since;

    /* Chassis name to "long long int". */
    struct shash placed;
    struct shash down;
    struct shash retired;
    struct shash shunned;

    /* Attempts given up since 'goal_hash' last changed. */
    uint32_t goal_hash;
    unsigned int n_failures;
    char *failure;              /* Why, until the next attempt starts. */
    long long int failed_at;
};

struct offload_plan {
    struct offload_row row;
    enum offload_state state;
    struct ds reason;
    bool settled;
    long long int deadline;     /* When to plan again, or LLONG_MAX. */
};

void offload_row_init(struct offload_row *);
void offload_row_destroy(struct offload_row *);

void offload_history_init(struct offload_history *);
void offload_history_destroy(struct offload_history *);

void offload_plan_init(struct offload_plan *, const struct offload_goal *,
                       const struct offload_row *, const struct offload_ack *,
                       const struct offload_timers *, long long int now,
                       struct offload_history *);
void offload_plan_destroy(struct offload_plan *);

#endif /* spillway/northd/stage.h */
