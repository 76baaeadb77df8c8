/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_KEY_H
#define SPILLWAY_KEY_H 1

/* The fields that the classifier reads, from a packet or from its flow. */

#include "spillway/rules/matcher.h"

struct dp_packet;
struct flow;

/* A packet's IP version and protocol. */
#define RULES_KIND_IPV6 0x100
#define RULES_KIND_PROTO 0xff

int rules_key_from_packet(const struct dp_packet *, struct rules_key *);
int rules_kind_of_flow(const struct flow *);
void rules_key_from_flow(const struct flow *, bool ipv6, struct rules_key *);
void rules_field_clear(struct flow *, enum rules_field, bool ipv6);

#endif /* spillway/rules/key.h */
