/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_SUBSCRIPTION_H
#define SPILLWAY_CONTROLLER_SUBSCRIPTION_H 1

/* Which logical flows a backend fetches.
 *
 * On a switch where it has dropped a large group's ACLs, it asks for flows by
 * tag: the switch's own, and those of each other port group with a member
 * here.  When it comes to need more, OpenFlow is left as it is until they have
 * arrived, so no port is ever without some of its rules. */

#include <stdbool.h>

struct ovsdb_idl;
struct ovsdb_idl_condition;
struct sbrec_datapath_binding;
struct shash;

bool offload_subscription_update(const struct ovsdb_idl *sb,
                                 const struct shash *local_port_groups);
bool offload_subscription_add_clauses(struct ovsdb_idl_condition *,
                                      const struct sbrec_datapath_binding *);
void offload_subscription_settled(void);
bool offload_subscription_is_pending(void);
void offload_subscription_destroy(void);

#endif /* spillway/controller/subscription.h */
