/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_SHORTCUT_H
#define SPILLWAY_SHORTCUT_H 1

/* A cache that finds a packet's megaflow without extracting its flow key.
 *
 * An offloaded port's packets come in many connections but match a handful of
 * megaflows, so the exact match cache is of no use to them.  A "shortcut" is a
 * megaflow's mask, laid over the bytes of a packet that matched it.  Any plain
 * TCP or UDP packet with the same bits there matches the megaflow too.
 *
 * Each cache belongs to one thread. */

#include <stdint.h>

struct dp_netdev_flow;
struct dp_packet;

struct shortcuts *shortcuts_create(void);
void shortcuts_destroy(struct shortcuts *);

struct dp_netdev_flow *shortcuts_lookup(struct shortcuts *, struct dp_packet *,
                                        uint16_t *tcp_flags);
void shortcuts_learn(struct shortcuts *, struct dp_packet *,
                     struct dp_netdev_flow *);

#endif /* spillway/offload/shortcut.h */
