/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/subscription.h"

#include "lib/ovn-sb-idl.h"
#include "openvswitch/poll-loop.h"
#include "ovn/expr.h"
#include "spillway/controller/plan.h"
#include "spillway/lib/offload.h"

/* Maps the tag of each switch that is fetched by tag to an sset of the tags of
 * its port groups that are fetched. */
static struct shash switches = SHASH_INITIALIZER(&switches);

/* In the same form, what was last known to have arrived.  While more is
 * 'pending', some of that may be 'lost'. */
static struct shash held = SHASH_INITIALIZER(&held);
static bool pending, lost;

static void
switches_destroy(struct shash *all)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, all) {
        sset_destroy(node->data);
    }
    shash_destroy_free_data(all);
}

static struct sset *
add_switch(struct shash *all, const char *tag)
{
    struct sset *groups = xmalloc(sizeof *groups);

    sset_init(groups);
    shash_add(all, tag, groups);
    return groups;
}

static void
hold_all(void)
{
    struct shash_node *node;
    const char *group;

    switches_destroy(&held);
    shash_init(&held);
    SHASH_FOR_EACH (node, &switches) {
        struct sset *groups = add_switch(&held, node->name);

        SSET_FOR_EACH (group, (const struct sset *) node->data) {
            sset_add(groups, group);
        }
    }
    pending = lost = false;
}

/* A stock ovn-northd that takes over leaves the Offload rows but tags no more
 * flows.  The one trace of it is that it revokes this permission. */
static bool
northd_tags_flows(const struct ovsdb_idl *sb)
{
    const struct sbrec_rbac_role *role;

    SBREC_RBAC_ROLE_FOR_EACH (role, sb) {
        for (size_t i = 0; i < role->n_permissions; i++) {
            if (!strcmp(role->name, "ovn-controller")
                && !strcmp(role->key_permissions[i], "Offload_Ack")) {
                return true;
            }
        }
    }
    return false;
}

static void
find_switches(struct shash *all)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;
        char tag[16];

        snprintf(tag, sizeof tag, "%"PRIu32, plan->dp_key);
        if (plan->drops_rules && !sset_is_empty(&plan->large_groups)
            && !shash_find(all, tag)) {
            add_switch(all, tag);
        }
    }
}

static bool
is_needed(const char *group, const struct expr_constant_set *members)
{
    for (size_t i = 0; i < members->n_values; i++) {
        const struct port_plan *plan
            = offload_plan_find(members->values[i].string);

        if (!plan || !plan->drops_rules
            || !sset_contains(&plan->large_groups, group)) {
            return true;
        }
    }
    return false;
}

static void
find_groups(struct shash *all, const struct shash *local_port_groups)
{
    struct shash_node *node;

    /* A group's southbound name starts with its switch's key. */
    SHASH_FOR_EACH (node, local_port_groups) {
        struct shash_node *sw = shash_find_len(all, node->name,
                                               strcspn(node->name, "_"));

        if (sw && is_needed(node->name, node->data)) {
            sset_add(sw->data, node->name);
        }
    }
}

/* Returns true if 'a' fetches anything that 'b' does not. */
static bool
fetches_more(const struct shash *a, const struct shash *b)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, b) {
        const struct sset *groups = shash_find_data(a, node->name);
        const char *group;

        if (!groups) {
            return true;
        }
        SSET_FOR_EACH (group, groups) {
            if (!sset_contains(node->data, group)) {
                return true;
            }
        }
    }
    return false;
}

/* Takes in the plan and the port groups, each cut down to the ports that this
 * chassis has flows for.  Returns true if the conditions have to change. */
bool
offload_subscription_update(const struct ovsdb_idl *sb,
                            const struct shash *local_port_groups)
{
    struct shash old = SHASH_INITIALIZER(&old);

    shash_swap(&old, &switches);
    if (offload_plan.n_dropping_rules && northd_tags_flows(sb)) {
        find_switches(&switches);
    }
    if (!shash_is_empty(&switches)) {
        find_groups(&switches, local_port_groups);
    }

    bool changed = (fetches_more(&switches, &old)
                    || fetches_more(&old, &switches));

    if (changed && (lost || fetches_more(&switches, &held))) {
        pending = true;
        lost |= fetches_more(&held, &switches);
        poll_immediate_wake();
    } else if (changed) {
        hold_all();
    }
    switches_destroy(&old);
    return changed;
}

static void
add_clause(struct ovsdb_idl_condition *cond, const char *tag)
{
    struct smap tags = SMAP_INITIALIZER(&tags);

    smap_add(&tags, OFFLOAD_TAG, tag);
    sbrec_logical_flow_add_clause_tags(cond, OVSDB_F_INCLUDES, &tags);
    smap_destroy(&tags);
}

/* Asks for the logical flows of 'dp' by tag, or returns false if they are all
 * to be fetched. */
bool
offload_subscription_add_clauses(struct ovsdb_idl_condition *cond,
                                 const struct sbrec_datapath_binding *dp)
{
    const struct sset *groups;
    const char *group;
    char tag[24];

    snprintf(tag, sizeof tag, "%"PRId64, dp->tunnel_key);
    groups = shash_find_data(&switches, tag);
    if (groups) {
        add_clause(cond, tag);
        SSET_FOR_EACH (group, groups) {
            add_clause(cond, group);
        }
    }
    return groups != NULL;
}

/* The server has sent all the rows that were asked for. */
void
offload_subscription_settled(void)
{
    if (pending) {
        hold_all();
    }
}

/* Returns true if the flows that the engine has made may be incomplete. */
bool
offload_subscription_is_pending(void)
{
    return pending;
}

void
offload_subscription_destroy(void)
{
    switches_destroy(&switches);
    switches_destroy(&held);
}
