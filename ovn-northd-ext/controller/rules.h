/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_RULES_H
#define SPILLWAY_CONTROLLER_RULES_H 1

/* Which ports' ACLs this chassis installs: those of the ports that it is a
 * frontend for, and not those of its own offloaded ports. */

#include <stdbool.h>

struct binding_ctx_in;
struct binding_ctx_out;
struct expr;
struct objdep_mgr;
struct sbrec_logical_flow;
struct sbrec_port_binding;

void offload_rules_run(const struct binding_ctx_in *,
                       struct binding_ctx_out *);
bool offload_rules_handle_changes(const struct binding_ctx_in *,
                                  struct binding_ctx_out *);
bool offload_rules_changed(const char *port);
bool offload_rules_are_wanted(const struct sbrec_port_binding *);

void offload_rules_prune(struct expr *, const struct sbrec_logical_flow *,
                         struct objdep_mgr *);

#endif /* spillway/controller/rules.h */
