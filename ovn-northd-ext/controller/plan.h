/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_PLAN_H
#define SPILLWAY_CONTROLLER_PLAN_H 1

/* This chassis's part in each offloaded port.
 *
 * Both the flows that guard a port and the absence of its ACLs follow from one
 * entry here, and reach the switch in one bundle.  That is all that keeps an
 * offload from failing open, whatever the databases say and when. */

#include "openvswitch/shash.h"
#include "smap.h"
#include "spillway/offload/action.h"
#include "sset.h"

struct hmap;
struct ovsdb_idl_index;
struct sbrec_chassis;
struct sbrec_offload_table;

/* Holds no pointer into the database. */
struct port_plan {
    uint32_t id;
    uint32_t seed;
    uint32_t epoch;             /* Backend and frontend. */
    int64_t seq_num;
    uint32_t dp_key;
    uint32_t port_key;          /* 0 until the Port_Binding has arrived. */
    uint32_t vlan;              /* For a port nested in a VM. */
    char *vif;                  /* The port whose interface it uses. */

    uint8_t roles;              /* REMOTE_FE_F_BACKEND and the like. */
    bool standby;               /* Backend: the stock path is in use.
                                 * Frontend: retired. */
    bool drops_rules;           /* Backend. */
    bool stateless;             /* Backend. */
    bool reads_metadata;        /* Backend. */
    bool direct;                /* Frontend. */
    bool has_rules;             /* Frontend: all of them have arrived. */
    struct sset large_groups;   /* Backend: as in the Offload row. */
    struct smap terms;          /* Frontend: as in the Offload row. */

    /* The other chassis.  A tunnel that is missing has port OFPP_NONE. */
    struct remote_fe_member *members;
    size_t n_members;

    bool rules_requested;
    uint64_t generation;        /* Of the plan, when this last changed. */
};

struct offload_plan {
    struct shash ports;         /* Logical port -> "struct port_plan". */
    size_t n_dropping_rules;
    size_t n_with_terms;
    uint64_t generation;

    /* Since the engine last ran, the ports that need other physical flows, and
     * those of them that need other logical flows too. */
    struct sset changed;
    struct sset rules_changed;
    bool terms_changed;         /* Any logical flow may be affected. */
};

extern struct offload_plan offload_plan;

struct offload_plan_input {
    const struct sbrec_offload_table *offloads;
    struct ovsdb_idl_index *port_binding_by_name;
    const struct sbrec_chassis *chassis;
    const struct hmap *chassis_tunnels;
    uint32_t epoch;

    /* The server has sent all the rows that we have asked for. */
    bool monitors_settled;
};

void offload_plan_update(const struct offload_plan_input *);
void offload_plan_clear_changes(void);
void offload_plan_destroy(void);

static inline struct port_plan *
offload_plan_find(const char *logical_port)
{
    return shash_find_data(&offload_plan.ports, logical_port);
}

bool port_plan_member_serves(const struct remote_fe_member *);
bool port_plan_member_is_down(const struct port_plan *,
                              const struct remote_fe_member *);

#endif /* spillway/controller/plan.h */
