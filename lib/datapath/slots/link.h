/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_LINK_H
#define SPILLWAY_LINK_H 1

/* Whether a member is fit to get packets from this chassis.
 *
 * Packets drive the clock, so an idle chassis sends no probes and no thread
 * has to wake on time.  With the probe interval I (4 ms by default):
 *
 *   - A probe goes along with a packet, at most once in I.
 *
 *   - A member is suspect when 3 probes are unanswered and the first is 4 I
 *     old.  Counting probes keeps a stall of our own from looking like its
 *     silence.  With traffic too sparse for that, one probe that is 40 I old
 *     is enough.  Suspects are bypassed, and one answer clears them.
 *
 *   - A member that has not been ready for 250 probes gets one in 25 I.  That
 *     is late enough not to delay one that is loading its rules.
 *
 *   - A member is down, which is news for the control plane, when 10 probes
 *     are unanswered and the first is a second old.
 *
 * Any thread may call these functions.  A race costs a spare probe at worst.
 * Times are in microseconds. */

#include "ovs-atomic.h"

struct dp_packet;

/* The data of a WIRE_ANSWER. */
enum link_answer {
    LINK_NO_ANSWER,
    LINK_READY,
    LINK_BUSY,          /* Still serves, but asks to be avoided for now. */
    LINK_LEAVING,       /* The same, for good. */
    LINK_STALE,         /* Has missed a change of the rules. */
};

/* The data of a WIRE_PROBE: the prober's latest probes had no answer. */
#define LINK_PROBE_DEAF 0x01

/* From best to worst. */
enum link_health {
    LINK_HEALTHY,
    LINK_RELUCTANT,
    LINK_SUSPECT,       /* Has answered before, and may only be slow. */
    LINK_UNKNOWN,       /* May have no rules, or old ones. */
    LINK_DOWN,
};

struct link {
    atomic_uint32_t key;            /* slots_member_key(), or 0 if unused. */
    atomic_uint32_t nonce;          /* Answers must repeat it. */
    atomic_uint answer;             /* The latest "enum link_answer". */
    atomic_count n_unanswered;
    atomic_count n_unready;         /* Probes since the last LINK_READY. */
    atomic_llong probed_at;
    atomic_llong waiting_since;     /* When the first unanswered one left. */
};

#define LINKS_PER_PORT 40

struct links {
    struct link links[LINKS_PER_PORT];
};

void links_set_members(struct links *, const uint32_t keys[], size_t n);
struct link *links_find(struct links *, uint32_t key);
bool links_answered(struct links *, const struct dp_packet *answer,
                    bool *changed);

enum link_health link_health(struct link *, long long now);
bool link_has_answered(struct link *);
bool link_is_stale(struct link *);
bool link_is_down(struct link *, long long now);
const char *link_describe(struct link *, long long now);
bool link_probe_is_due(struct link *, long long now);
struct dp_packet *link_probe(struct link *, uint32_t epoch, long long now);

/* A probe or an answer also carries an epoch, which is 0 for none. */
uint32_t link_message_get_epoch(const struct dp_packet *);
void link_message_set_epoch(struct dp_packet *, uint32_t epoch);

#endif /* spillway/slots/link.h */
