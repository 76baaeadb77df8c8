/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_SLOTS_H
#define SPILLWAY_SLOTS_H 1

/* Flow -> slot -> member, with the same result on every chassis.
 *
 * The slot map is a function, not a table: a slot belongs to the candidate
 * that scores highest on it (rendezvous hashing).  So there is nothing to
 * distribute, a slot's backup is whoever wins without its owner, and adding
 * or removing a member moves only the slots that this member wins. */

#include "openvswitch/types.h"
#include "util.h"

struct dp_packet;
struct in6_addr;

#define N_SLOTS 4096

uint32_t slots_member_key(const char *name);
uint32_t slots_tuple_hash(uint8_t proto, const struct in6_addr addr[2],
                          const uint16_t port[2]);
uint32_t slots_packet_hash(const struct dp_packet *, ovs_be16 dl_type);

static inline uint32_t
slots_mix(uint32_t x)
{
    x = (x ^ x >> 16) * 0x7feb352d;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
}

static inline uint32_t
slots_slot(uint32_t flow_hash, uint32_t seed)
{
    return slots_mix(flow_hash ^ seed) % N_SLOTS;
}

/* Returns the index in 'keys' of the owner of 'slot'.  'n' is at least 1. */
static inline size_t
slots_owner(uint32_t slot, const uint32_t keys[], size_t n)
{
    uint32_t spread = slot * 0x9e3779b1;
    uint64_t best = 0;

    /* The index rides below the score, so that there is no branch for the
     * processor to guess wrong. */
    for (size_t i = 0; i < n; i++) {
        uint64_t score = (uint64_t) slots_mix(spread ^ keys[i]) << 32 | i;

        best = MAX(best, score);
    }
    return (uint32_t) best;
}

#endif /* spillway/slots/slots.h */
