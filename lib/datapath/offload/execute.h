/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_EXECUTE_H
#define SPILLWAY_EXECUTE_H 1

/* The packet path of offloaded ports, as the userspace datapath calls it. */

#include "openvswitch/types.h"

struct dp_packet_batch;
struct nlattr;

struct offload_datapath {
    /* Executes 'actions' on 'batch', which it consumes. */
    void (*execute)(void *aux, struct dp_packet_batch *batch,
                    const struct nlattr *actions, size_t actions_len);
    void *aux;
    ovs_be16 dl_type;           /* Of the packets. */
    long long now;              /* In microseconds. */
};

size_t offload_execute(const struct offload_datapath *,
                       struct dp_packet_batch *, const struct nlattr *action,
                       bool should_steal);
void offload_receive(struct dp_packet_batch *, long long now);

#endif /* spillway/offload/execute.h */
