/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/goal.h"

#include "lib/chassis-index.h"
#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "openvswitch/dynamic-string.h"
#include "simap.h"
#include "spillway/lib/offload.h"
#include "spillway/lib/pin.h"
#include "util.h"

/* The wire format that this ovn-northd puts chassis together for. */
#define WIRE_VERSION 1

/* How many unusable members a reason describes. */
#define MAX_EXCUSES 8

static bool
is_capable(const struct sbrec_chassis *chassis)
{
    return (smap_get_int(&chassis->other_config, "spillway-offload", 0)
            == WIRE_VERSION);
}

static bool
has_geneve(const struct sbrec_chassis *chassis)
{
    for (size_t i = 0; i < chassis->n_encaps; i++) {
        if (!strcmp(chassis->encaps[i]->type, "geneve")) {
            return true;
        }
    }
    return false;
}

/* A frontend with fewer tunnels than its backend would be of no use to some
 * senders, and one with more would join the port to chassis that it must not
 * reach. */
static bool
same_zones(const struct sbrec_chassis *a, const struct sbrec_chassis *b)
{
    if (a->n_transport_zones != b->n_transport_zones) {
        return false;
    }

    /* The IDL keeps a set sorted. */
    for (size_t i = 0; i < a->n_transport_zones; i++) {
        if (strcmp(a->transport_zones[i], b->transport_zones[i])) {
            return false;
        }
    }
    return true;
}

/* Only such a chassis has tunnels to other availability zones. */
static bool
is_interconn(const struct sbrec_chassis *chassis)
{
    return smap_get_bool(&chassis->other_config, "is-interconn", false);
}

static const char *
get_rack(const struct sbrec_chassis *chassis)
{
    return smap_get_def(&chassis->other_config, "spillway-rack", "");
}

static bool
is_drained(const struct offload_fleet *fleet, const char *name)
{
    struct nbrec_chassis_drain *target
        = nbrec_chassis_drain_index_init_row(fleet->drain_by_name);
    nbrec_chassis_drain_index_set_chassis_name(target, name);
    bool found = nbrec_chassis_drain_index_find(fleet->drain_by_name, target);
    nbrec_chassis_drain_index_destroy_row(target);
    return found;
}

static bool
is_destination(const struct sbrec_port_binding *pb,
               const struct sbrec_chassis *chassis)
{
    for (size_t i = 0; i < pb->n_additional_chassis; i++) {
        if (pb->additional_chassis[i] == chassis) {
            return true;
        }
    }
    for (size_t i = 0; i < pb->n_requested_additional_chassis; i++) {
        if (pb->requested_additional_chassis[i] == chassis) {
            return true;
        }
    }
    return pb->requested_chassis == chassis;
}

static bool
is_frontend(const struct sbrec_offload *row, const char *name)
{
    if (!row) {
        return false;
    }
    for (size_t i = 0; i < row->n_frontends; i++) {
        if (!strcmp(row->frontends[i], name)) {
            return true;
        }
    }

    const struct smap_node *pin;
    SMAP_FOR_EACH (pin, &row->pins) {
        if (!strcmp(pin->value, name)) {
            return true;
        }
    }
    return false;
}

/* Returns why 'chassis', which may be NULL, cannot carry the traffic of a port
 * on 'backend' even for a moment, or NULL if it can. */
static const char *
why_unable(const struct sbrec_chassis *chassis,
           const struct sbrec_chassis *backend)
{
    return (!chassis ? "is not registered"
            : chassis == backend ? "is the backend"
            : !is_capable(chassis) ? "cannot offload"
            : !has_geneve(chassis) ? "has no Geneve encapsulation"
            : !same_zones(chassis, backend)
            ? "has other transport zones than the backend"
            : is_interconn(chassis) != is_interconn(backend)
            ? "differs from the backend in ovn-is-interconn"
            : NULL);
}

/* Returns why 'chassis', which is able, should not be a frontend, or NULL. */
static const char *
why_unwilling(const struct offload_fleet *fleet,
              const struct sbrec_chassis *chassis,
              const struct sbrec_port_binding *pb,
              const struct sbrec_offload *row)
{
    return (is_drained(fleet, chassis->name) ? "is drained"
            : !smap_get_bool(&chassis->other_config, "spillway-helper", true)
            ? "has left its helper roles"
            : is_destination(pb, chassis) && !is_frontend(row, chassis->name)
            ? "is where the port is moving"
            : NULL);
}

/* Lists in 'goal' the usable members of 'pool'.  Returns NULL if there is
 * one, and otherwise a reason. */
static char *
find_members(struct offload_goal *goal, const struct offload_fleet *fleet,
             const struct nbrec_offload_pool *pool,
             const struct sbrec_chassis *backend,
             const struct sbrec_port_binding *pb,
             const struct sbrec_offload *row)
{
    if (!pool->n_chassis) {
        return xasprintf("pool %s is empty; add a chassis to it", pool->name);
    }

    struct ds excuses = DS_EMPTY_INITIALIZER;
    goal->members = xmalloc(pool->n_chassis * sizeof *goal->members);
    for (size_t i = 0; i < pool->n_chassis; i++) {
        const char *name = pool->chassis[i];
        const struct sbrec_chassis *chassis
            = chassis_lookup_by_name(fleet->chassis_by_name, name);
        const char *why = why_unable(chassis, backend);

        why = why ? why : why_unwilling(fleet, chassis, pb, row);
        if (!why) {
            goal->members[goal->n_members++] = (struct offload_member) {
                .name = name,
                .rack = get_rack(chassis),
                .near = !strcmp(get_rack(chassis), get_rack(backend)),
                .load = simap_get(fleet->load, name),
            };
        } else if (i < MAX_EXCUSES) {
            ds_put_format(&excuses, "%s%s %s", i ? ", " : "", name, why);
        } else if (i == MAX_EXCUSES) {
            ds_put_format(&excuses, ", and %"PRIuSIZE" more",
                          pool->n_chassis - i);
        }
    }

    char *reason = (goal->n_members ? NULL
                    : xasprintf("pool %s has no usable member: %s",
                                pool->name, ds_cstr(&excuses)));
    ds_destroy(&excuses);
    return reason;
}

/* A CMS may have written a flow that ovn-nbctl would not have. */
static void
find_pins(struct offload_goal *goal, const struct nbrec_offload_policy *policy)
{
    for (size_t i = 0; i < policy->n_pins; i++) {
        char *flow;
        char *error = offload_pin_normalize(policy->pins[i], &flow);

        if (!error) {
            sset_add_and_free(&goal->pins, flow);
        } else if (!goal->reason) {
            goal->reason = xasprintf("ignoring pin %s", error);
        }
        free(error);
    }
}

/* Returns the chassis of the port that has 'pb' and 'row', or NULL. */
const struct sbrec_chassis *
offload_find_backend(const struct offload_fleet *fleet,
                     const struct sbrec_port_binding *pb,
                     const struct sbrec_offload *row)
{
    /* In a live migration the source may release the port just before the
     * destination claims it, and it still has sessions to hand over. */
    if (pb && !pb->chassis && pb->n_additional_chassis && row) {
        return chassis_lookup_by_name(fleet->chassis_by_name, row->backend);
    }
    return pb ? pb->chassis : NULL;
}

static char *
find_refusal(const struct offload_fleet *fleet,
             const struct nbrec_logical_switch_port *port,
             const struct sbrec_chassis *backend, const char *switch_refusal)
{
    if (!fleet->sb_has_tables) {
        return xstrdup("the southbound database has no Offload table; convert "
                       "it to Spillway's schema");
    } else if (port->type[0]) {
        return xasprintf("port %s has type %s; offload only VM ports",
                         port->name, port->type);
    } else if (fleet->ipsec) {
        return xstrdup("IPsec is on, and offloaded traffic would not be "
                       "encrypted; turn off NB_Global ipsec");
    } else if (switch_refusal) {
        return xstrdup(switch_refusal);
    } else if (backend && !is_capable(backend)) {
        return xasprintf("backend %s cannot offload; run Spillway's "
                         "ovn-controller and userspace datapath there",
                         backend->name);
    } else if (backend && !has_geneve(backend)) {
        return xasprintf("backend %s has no Geneve encapsulation; add geneve "
                         "to its ovn-encap-type", backend->name);
    }
    return NULL;
}

/* Initializes 'goal' for the port that has 'policy', binding 'pb' and
 * southbound 'row', and whose switch objects to it for 'switch_refusal'.  Any
 * of those may be NULL. */
void
offload_goal_init(struct offload_goal *goal, const struct offload_fleet *fleet,
                  const struct nbrec_offload_policy *policy,
                  const struct sbrec_port_binding *pb,
                  const struct sbrec_offload *row, const char *switch_refusal)
{
    const struct sbrec_chassis *backend = offload_find_backend(fleet, pb, row);

    *goal = (struct offload_goal) {
        .backend = backend ? backend->name : NULL,
        .backend_unable = backend && !is_capable(backend),
    };
    sset_init(&goal->pins);
    sset_init(&goal->serving);
    if (!policy) {
        return;
    }

    goal->reason = find_refusal(fleet, policy->port, backend, switch_refusal);
    if (goal->reason) {
        goal->refused = true;
    } else if (nullable_string_is_equal(policy->mode, "auto")) {
        goal->reason = xstrdup("mode is auto, so the port waits for a "
                               "scheduler; set mode=always to offload it now");
    } else if (!backend) {
        goal->reason = xstrdup("the port is not bound to a chassis");
    } else {
        goal->reason = find_members(goal, fleet, policy->pool, backend, pb,
                                    row);
    }
    if (goal->reason) {
        return;
    }

    goal->wanted = true;
    goal->n_frontends = offload_policy_n_frontends(policy);
    find_pins(goal, policy);
    for (size_t i = 0; row && i < row->n_frontends; i++) {
        const char *name = row->frontends[i];

        if (!why_unable(chassis_lookup_by_name(fleet->chassis_by_name, name),
                        backend)) {
            sset_add(&goal->serving, name);
        }
    }
}

void
offload_goal_destroy(struct offload_goal *goal)
{
    if (goal) {
        free(goal->reason);
        sset_destroy(&goal->pins);
        free(goal->members);
        sset_destroy(&goal->serving);
    }
}
