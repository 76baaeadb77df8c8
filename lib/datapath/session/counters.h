/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_COUNTERS_H
#define SPILLWAY_COUNTERS_H 1

/* Packet and byte counters for the sessions whose mark asks for them.
 *
 * Such a session lives in stock conntrack whether or not its port is
 * offloaded, so that is where it is counted, and an offload or a fallback has
 * nothing to move. */

#include <stdbool.h>
#include <stdint.h>

struct conn;
struct conn_key;
struct conn_lookup_ctx;
struct conntrack;
struct ct_dpif_entry;
struct dp_packet;

/* A bit of the conntrack mark that OVN leaves unused. */
#define SESSION_COUNTED_BIT 15
#define SESSION_MARK_COUNTED (1u << SESSION_COUNTED_BIT)

/* Hooks in stock conntrack. */
void session_counters_update(const struct conn *,
                             const struct conn_lookup_ctx *,
                             const struct dp_packet *, bool sets_mark);
void session_counters_remove(const struct conn *);
void session_counters_get(const struct conn *, struct ct_dpif_entry *);

void session_counters_lookup(const struct conn_key *, struct ct_dpif_entry *);

#endif /* spillway/session/counters.h */
