/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_LISTENER_H
#define SPILLWAY_LISTENER_H 1

/* Which chassis are known to hear this one.
 *
 * A probe says whether the earlier ones were answered.  So a member learns
 * that its link to a prober works without probing it in turn, which it could
 * not do to an unpatched chassis.  That knowledge lasts 10 probe intervals.
 *
 * Any thread may call these functions.  Times are in microseconds. */

#include <stdbool.h>
#include <stdint.h>

struct in6_addr;

uint32_t listener_key(const struct in6_addr *tunnel_address);
void listener_probed(uint32_t key, bool deaf, long long now);
bool listener_hears(uint32_t key, long long now);

#endif /* spillway/slots/listener.h */
