/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_FLOWS_H
#define SPILLWAY_CONTROLLER_FLOWS_H 1

/* The physical flows for this chassis's roles in offloaded ports. */

/* While a frontend evaluates a port's ACLs, this holds the port's key.  OVN
 * leaves these bits unused, and no rule can name them. */
#define EVALUATING_FIELD MFF_LOG_SNAT_ZONE
#define EVALUATING_OFS 16
#define EVALUATING_BITS 16

struct ovn_desired_flow_table;
struct physical_ctx;

void offload_flows_run(const struct physical_ctx *,
                       struct ovn_desired_flow_table *);
void offload_flows_handle_changes(const struct physical_ctx *,
                                  struct ovn_desired_flow_table *);
void offload_flows_update_port(const char *logical_port,
                               const struct physical_ctx *,
                               struct ovn_desired_flow_table *);

#endif /* spillway/controller/flows.h */
