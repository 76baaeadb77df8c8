/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_SESSION_H
#define SPILLWAY_SESSION_H 1

/* Connection tracking for offloaded ports.
 *
 * A port's sessions belong to its conntrack zone.  Each lives either in the
 * compact session table or in stock conntrack, never in both, and whoever
 * needs one that is on the other side fetches it first.  So the stock ct()
 * action and session_track() agree at every moment of an offload or fallback,
 * and which side is home is only a matter of cost: an "active" zone's sessions
 * drift into the table, and any other's drift back.  Sessions with a label
 * always stay in stock conntrack, which has the room.
 *
 * Times are in milliseconds. */

#include "openvswitch/types.h"

struct conn_key;
struct conntrack;
struct ct_dpif_entry;
struct dp_packet;
struct dp_packet_batch;
struct session_record;
struct session_zone;

/* What a packet is to its session. */
enum session_state {
    SESSION_NEW,
    SESSION_ESTABLISHED,
    SESSION_REPLY,
    SESSION_RELATED,
    SESSION_RELATED_REPLY,
    SESSION_INVALID,
};

/* A "result" is a state and these bits.  It is also a WIRE_STATE's data. */
#define SESSION_STATE_MASK 0x07
#define SESSION_FOUND      0x08     /* The session exists. */
#define SESSION_BLOCKED    0x10
#define SESSION_LABELLED   0x20     /* See packet's ct_mark and ct_label. */

/* A "request" is made of these bits. */
#define SESSION_UPDATE     0x01     /* The session has not seen the packet. */
#define SESSION_OPEN       0x02     /* Create the session if there is none. */
#define SESSION_BLOCK      0x04
#define SESSION_UNBLOCK    0x08
#define SESSION_LABEL      0x10     /* Store the packet's ct_mark, ct_label. */

uint8_t session_state_to_ct_state(enum session_state);

/* The packet path. */
void session_track(uint16_t zone, struct dp_packet_batch *, ovs_be16 dl_type,
                   const uint8_t requests[], uint8_t results[], long long now);

typedef void session_fragments_cb(const void *aux, struct dp_packet_batch *,
                                  const uint8_t results[]);
void session_track_fragment(uint16_t zone, struct dp_packet *,
                            ovs_be16 dl_type, uint8_t request, long long now,
                            session_fragments_cb *, const void *aux);

/* Zones. */
void sessions_attach(struct conntrack *);
void sessions_detach(struct conntrack *);
bool sessions_are_attached(void);
void sessions_freeze(void);
bool sessions_are_frozen(void);
size_t sessions_count(void);

struct session_zone *session_zone_ref(uint16_t zone);
void session_zone_unref(struct session_zone *);
void session_zone_set_active(struct session_zone *, bool active);
void session_zone_hold(struct session_zone *, long long until);
void session_zone_set_timeout_policy(struct session_zone *, uint32_t id);
struct session_zone *session_zone_find(uint16_t zone);

struct session_zone_stats {
    size_t n_sessions;          /* In the session table. */
    size_t n_in_conntrack;
    size_t bytes;
    uint64_t n_refused;
};
void session_zone_get_stats(struct session_zone *,
                            struct session_zone_stats *);

/* Hooks in stock conntrack. */
struct session_zone *session_conntrack_enter(struct conntrack *, uint16_t zone,
                                             struct dp_packet_batch *,
                                             ovs_be16 dl_type, long long now);
void session_conntrack_leave(struct session_zone *);
void session_conntrack_flush(struct conntrack *, uint16_t zone);
void session_conntrack_fetch(struct conntrack *, const struct conn_key *);
void session_conntrack_limits_changed(void);
size_t session_conntrack_count(struct conntrack *, int32_t zone);

struct session_dump;
bool session_conntrack_dump_next(struct conntrack *, uint16_t zone,
                                 struct session_dump **,
                                 struct ct_dpif_entry *);

/* Copying sessions elsewhere. */
struct session_dump *session_dump_start(uint16_t zone, bool with_conntrack);
const struct session_record *session_dump_next(struct session_dump *);
void session_dump_done(struct session_dump *);

void session_journal_enable(struct session_zone *, bool enable);
bool session_journal_next(struct session_zone *, struct session_record *,
                          bool *overflowed);

void session_import(struct session_zone *, const struct session_record *,
                    long long now);

#endif /* spillway/session/session.h */
