/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_SPLIT_H
#define SPILLWAY_SPLIT_H 1

/* A message outgrows the underlay's MTU when a full-size packet carries a
 * context, or comes from a provider network, whose frames leave no room for a
 * tunnel.  It then travels in two parts, and is lost if either is. */

#include <stddef.h>

struct dp_packet;

struct dp_packet *split_message(struct dp_packet *, size_t max_size);
struct dp_packet *split_join(struct dp_packet *, long long now);

#endif /* spillway/wire/split.h */
