/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PORT_H
#define SPILLWAY_PORT_H 1

/* The offloaded ports in which this chassis has a role.
 *
 * A port exists as long as an OpenFlow flow declares it.  So all that the
 * datapath knows arrives in ovn-controller's bundles, along with the rules,
 * and comes back when flows are restored. */

#include "cmap.h"
#include "openvswitch/list.h"
#include "openvswitch/uuid.h"
#include "spillway/offload/action.h"
#include "spillway/slots/link.h"
#include "spillway/sync/stream.h"

struct ofpact;

#define PORT_COUNTERS                                                         \
    COUNTER(NONE,         "none")                                             \
    COUNTER(SENT,         "sent")          /* By a sender or the guard. */    \
    COUNTER(BYPASSED,     "bypassed")      /* Sent the stock way instead. */  \
    COUNTER(BACKEND_IN,   "backend_in")                                       \
    COUNTER(BACKEND_OUT,  "backend_out")                                      \
    COUNTER(HANDED_BACK,  "handed_back")                                      \
    COUNTER(ASKED,        "asked")                                            \
    COUNTER(DENIED,       "denied")                                           \
    COUNTER(FRONTEND_IN,  "frontend_in")                                      \
    COUNTER(FRONTEND_OUT, "frontend_out")                                     \
    COUNTER(PROBES,       "probes_sent")                                      \
    COUNTER(ANSWERS,      "probes_answered")                                  \
    COUNTER(SYNC,         "sync_messages")                                    \
    COUNTER(SPLIT,        "split")                                            \
    COUNTER(TOO_BIG,      "dropped_too_big")                                  \
    COUNTER(NO_ROUTE,     "dropped_no_route")                                 \
    COUNTER(FORBIDDEN,    "dropped_forbidden")

enum port_counter {
#define COUNTER(ENUM, NAME) PORT_##ENUM,
    PORT_COUNTERS
#undef COUNTER
    N_PORT_COUNTERS
};

const char *port_counter_name(enum port_counter);

/* One flow's remote_fe(declare). */
struct port_declaration {
    struct ovs_list node;
    const void *rule;
    struct uuid bridge;
    struct ofpact_remote_fe *action;
    struct remote_fe rf;                /* Points into 'action'. */
    struct session_zone *zone;          /* For a backend or an heir. */
};

struct offload_port {
    struct cmap_node node;
    uint32_t id;

    /* While a flow is being replaced there are two.  The newest counts. */
    struct ovs_list declarations;
    OVSRCU_TYPE(struct port_declaration *) declaration;

    struct links links;
    struct sync_receiver sync_receiver;

    /* The epoch of the rules that frontends must have by now, or 0.  The
     * backend sets it, and they learn it from its probes and answers. */
    atomic_uint32_t due_epoch;

    /* These belong to monitor.c. */
    OVSRCU_TYPE(struct sync_sender *) sync_sender;
    uint64_t n_received_when_checked;
    uint32_t next_epoch;
    long long next_epoch_since;

    uint8_t pad[CACHE_LINE_SIZE];       /* What follows is written often. */
    atomic_uint64_t counters[N_PORT_COUNTERS];
};

/* Ports are protected by RCU. */
extern struct cmap offload_ports;

static inline struct offload_port *
offload_port_find(uint32_t id)
{
    const struct cmap_node *node = cmap_find(&offload_ports, id);

    /* The id is its own hash. */
    return node ? CONTAINER_OF(node, struct offload_port, node) : NULL;
}

static inline const struct port_declaration *
offload_port_declaration(const struct offload_port *port)
{
    return ovsrcu_get(struct port_declaration *, &port->declaration);
}

static inline uint32_t
offload_port_due_epoch(struct offload_port *port)
{
    uint32_t epoch;

    atomic_read_relaxed(&port->due_epoch, &epoch);
    return epoch;
}

static inline void
offload_port_set_due_epoch(struct offload_port *port, uint32_t epoch)
{
    if (epoch) {
        atomic_store_relaxed(&port->due_epoch, epoch);
    }
}

/* Returns true if this frontend has missed a change of the rules. */
static inline bool
offload_port_is_stale(struct offload_port *port)
{
    uint32_t epoch = offload_port_declaration(port)->rf.epoch;

    return epoch < offload_port_due_epoch(port);
}

static inline void
offload_port_count(struct offload_port *port, enum port_counter counter,
                   size_t n)
{
    uint64_t old;

    if (port && n) {
        atomic_add_relaxed(&port->counters[counter], n, &old);
    }
}

void offload_rule_added(const void *rule, const struct uuid *bridge,
                        const struct ofpact *, size_t ofpacts_len);
void offload_rule_removed(const void *rule, const struct ofpact *,
                          size_t ofpacts_len);

/* Changes when a declaration or a member's answer does. */
struct seq *offload_ports_seq(void);

#endif /* spillway/offload/port.h */
