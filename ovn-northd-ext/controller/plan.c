/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/plan.h"

#include "controller/encaps.h"
#include "controller/local_data.h"
#include "controller/lport.h"
#include "lib/ovn-sb-idl.h"
#include "flow.h"
#include "spillway/controller/datapath.h"
#include "spillway/lib/offload.h"
#include "spillway/lib/pin.h"
#include "spillway/slots/slots.h"

struct offload_plan offload_plan = {
    .ports = SHASH_INITIALIZER(&offload_plan.ports),
    .changed = SSET_INITIALIZER(&offload_plan.changed),
    .rules_changed = SSET_INITIALIZER(&offload_plan.rules_changed),
};

static void
port_plan_destroy(struct port_plan *plan)
{
    if (plan) {
        for (size_t i = 0; i < plan->n_members; i++) {
            free(CONST_CAST(char *, plan->members[i].name));
        }
        free(plan->members);
        free(plan->vif);
        sset_destroy(&plan->large_groups);
        smap_destroy(&plan->terms);
        free(plan);
    }
}

static void
append_member(struct port_plan *plan, enum remote_fe_role role,
              const char *name, ofp_port_t port, uint32_t pin)
{
    plan->members = xrealloc(plan->members,
                             (plan->n_members + 1) * sizeof *plan->members);
    plan->members[plan->n_members++] = (struct remote_fe_member) {
        role, xstrdup(name), port, pin
    };
}

static int
compare_ports(const void *a_, const void *b_)
{
    const struct remote_fe_member *a = a_;
    const struct remote_fe_member *b = b_;

    return ofp_to_u16(a->port) - ofp_to_u16(b->port);
}

/* Adds chassis 'name' with its first Geneve tunnel, and an alias for each
 * other, since it may send through any.  Returns false if it has none. */
static bool
add_member(struct port_plan *plan, const struct offload_plan_input *in,
           enum remote_fe_role role, const char *name, uint32_t pin)
{
    size_t first = plan->n_members;
    const struct chassis_tunnel *tun;

    if (!strcmp(name, in->chassis->name)) {
        return false;
    }

    HMAP_FOR_EACH_WITH_HASH (tun, hmap_node, hash_string(name, 0),
                             in->chassis_tunnels) {
        if (tun->type == GENEVE
            && encaps_tunnel_id_match(tun->chassis_id, name, NULL, NULL)) {
            append_member(plan, MEMBER_ALIAS, name, tun->ofport, 0);
        }
    }
    if (plan->n_members == first) {
        append_member(plan, role, name, OFPP_NONE, pin);
        return false;
    }

    qsort(&plan->members[first], plan->n_members - first,
          sizeof *plan->members, compare_ports);
    plan->members[first].role = role;
    plan->members[first].pin = pin;
    return true;
}

static void
add_frontends(struct port_plan *plan, const struct offload_plan_input *in,
              const struct sbrec_offload *row)
{
    const struct smap_node **pins = smap_sort(&row->pins);

    for (size_t i = 0; i < row->n_frontends; i++) {
        add_member(plan, in, MEMBER_FRONTEND, row->frontends[i], 0);
    }
    for (size_t i = 0; i < smap_count(&row->pins); i++) {
        struct offload_pin pin;
        char *error = offload_pin_parse(pins[i]->key, &pin);

        if (!error) {
            add_member(plan, in, MEMBER_PINNED, pins[i]->value,
                       slots_tuple_hash(pin.proto, pin.addr, pin.port));
        }
        free(error);
    }
    free(pins);
}

static bool
contains(char *const names[], size_t n, const char *name)
{
    for (size_t i = 0; i < n; i++) {
        if (!strcmp(names[i], name)) {
            return true;
        }
    }
    return false;
}

static bool
is_pinned(const struct sbrec_offload *row, const char *name)
{
    const struct smap_node *pin;

    SMAP_FOR_EACH (pin, &row->pins) {
        if (!strcmp(pin->value, name)) {
            return true;
        }
    }
    return false;
}

bool
port_plan_member_serves(const struct remote_fe_member *member)
{
    return member->role == MEMBER_FRONTEND || member->role == MEMBER_PINNED;
}

/* Returns true if 'member' is a frontend that the backend cannot use. */
bool
port_plan_member_is_down(const struct port_plan *plan,
                         const struct remote_fe_member *member)
{
    return (port_plan_member_serves(member)
            && (member->port == OFPP_NONE
                || offload_datapath_reports(plan->id, "down", member->name)));
}

/* The stock path is left only for a frontend that has answered, and is not
 * taken again just because one is new. */
static bool
is_usable(const struct port_plan *plan, const struct port_plan *old,
          const struct remote_fe_member *member)
{
    return (port_plan_member_serves(member)
            && !port_plan_member_is_down(plan, member)
            && !offload_datapath_reports(plan->id, "stale", member->name)
            && (!old || !old->standby
                || offload_datapath_reports(plan->id, "ready", member->name)));
}

static void
plan_backend(struct port_plan *plan, const struct port_plan *old,
             const struct offload_plan_input *in,
             const struct sbrec_offload *row,
             const struct sbrec_port_binding *pb, enum offload_state stage)
{
    bool any_frontend = false;

    plan->roles = REMOTE_FE_F_BACKEND;
    add_frontends(plan, in, row);
    for (size_t i = 0; i < plan->n_members; i++) {
        any_frontend |= is_usable(plan, old, &plan->members[i]);
    }
    for (size_t i = 0; i < row->n_retired; i++) {
        add_member(plan, in, MEMBER_RETIRED, row->retired[i], 0);
    }

    /* Going back to the stock path takes nobody's leave. */
    plan->standby = !any_frontend || (stage != OFFLOAD_DUAL_RUNNING
                                      && stage != OFFLOAD_OFFLOADED);
    plan->reads_metadata = row->reads_metadata;
    plan->drops_rules = (!plan->standby && stage == OFFLOAD_OFFLOADED
                         && !plan->reads_metadata);
    plan->stateless = row->stateless;
    sset_add_array(&plan->large_groups, row->large_groups,
                   row->n_large_groups);

    for (size_t i = 0; i < pb->n_additional_chassis; i++) {
        const struct sbrec_chassis *heir = pb->additional_chassis[i];

        /* From the cut-over, our copies would undo what the heir learns. */
        if (offload_chassis_config_is_capable(&heir->other_config)
            && !lport_is_activated_by_activation_strategy(pb, heir)) {
            add_member(plan, in, MEMBER_HEIR, heir->name, 0);
            break;
        }
    }
}

static void
plan_other_roles(struct port_plan *plan, const struct offload_plan_input *in,
                 const struct sbrec_offload *row,
                 const struct sbrec_port_binding *pb, enum offload_state stage)
{
    const char *me = in->chassis->name;

    if (!add_member(plan, in, MEMBER_BACKEND, row->backend, 0)) {
        return;
    }

    plan->standby = contains(row->retired, row->n_retired, me);
    if (plan->standby || contains(row->frontends, row->n_frontends, me)
        || is_pinned(row, me)) {
        plan->roles |= REMOTE_FE_F_FRONTEND;
        plan->direct = row->direct;
        smap_clone(&plan->terms, &row->terms);
    }

    if (!pb || !pb->chassis || strcmp(pb->chassis->name, row->backend)) {
        return;
    }
    for (size_t i = 0; i < pb->n_additional_chassis; i++) {
        if (pb->additional_chassis[i] == in->chassis) {
            plan->roles |= REMOTE_FE_F_HEIR;
        }
    }

    /* While a port migrates, senders copy its packets to both hosts. */
    if (!pb->n_additional_chassis
        && (stage == OFFLOAD_DUAL_RUNNING || stage == OFFLOAD_OFFLOADED)) {
        plan->roles |= REMOTE_FE_F_SENDER;
        add_frontends(plan, in, row);
    }
}

static struct port_plan *
plan_port(const struct offload_plan_input *in, const struct sbrec_offload *row,
          const struct port_plan *old)
{
    const struct sbrec_port_binding *pb;
    enum offload_state stage;
    struct port_plan *plan;

    if (!row->datapath || !offload_state_from_string(row->stage, &stage)) {
        return NULL;
    }

    plan = xzalloc(sizeof *plan);
    sset_init(&plan->large_groups);
    smap_init(&plan->terms);
    plan->id = row->tunnel_key;
    plan->seed = row->seed;
    plan->seq_num = row->seq_num;
    plan->dp_key = row->datapath->tunnel_key;

    pb = lport_lookup_by_name(in->port_binding_by_name, row->logical_port);
    if (pb && pb->datapath == row->datapath && !pb->type[0]) {
        bool nested = pb->parent_port && pb->parent_port[0] && pb->tag;

        plan->port_key = pb->tunnel_key;
        plan->vlan = nested ? *pb->tag : 0;
        plan->vif = xstrdup(nested ? pb->parent_port : pb->logical_port);
    } else {
        pb = NULL;
    }

    if (strcmp(row->backend, in->chassis->name)) {
        plan_other_roles(plan, in, row, pb, stage);
    } else if (pb && pb->chassis == in->chassis) {
        plan_backend(plan, old, in, row, pb, stage);
    }
    if (plan->roles & (REMOTE_FE_F_BACKEND | REMOTE_FE_F_FRONTEND)) {
        plan->epoch = in->epoch;
    }

    /* A frontend with only some of the rules would pass what it must not. */
    if (plan->roles & REMOTE_FE_F_FRONTEND && old
        && old->roles & REMOTE_FE_F_FRONTEND && old->dp_key == plan->dp_key) {
        plan->rules_requested = old->rules_requested;
        plan->has_rules = (old->has_rules
                           || (old->rules_requested && in->monitors_settled));
    }
    return plan;
}

static bool
same_members(const struct port_plan *a, const struct port_plan *b)
{
    if (a->n_members != b->n_members) {
        return false;
    }
    for (size_t i = 0; i < a->n_members; i++) {
        const struct remote_fe_member *x = &a->members[i];
        const struct remote_fe_member *y = &b->members[i];

        if (x->role != y->role || x->port != y->port || x->pin != y->pin
            || strcmp(x->name, y->name)) {
            return false;
        }
    }
    return true;
}

static bool
same_plan(const struct port_plan *a, const struct port_plan *b)
{
    return (a->id == b->id && a->seed == b->seed && a->seq_num == b->seq_num
            && a->dp_key == b->dp_key && a->port_key == b->port_key
            && a->vlan == b->vlan && nullable_string_is_equal(a->vif, b->vif)
            && a->roles == b->roles && a->standby == b->standby
            && a->epoch == b->epoch && a->stateless == b->stateless
            && a->reads_metadata == b->reads_metadata
            && sset_equals(&a->large_groups, &b->large_groups)
            && smap_equal(&a->terms, &b->terms)
            && a->drops_rules == b->drops_rules && a->direct == b->direct
            && a->has_rules == b->has_rules && same_members(a, b));
}

/* Returns a value that differs between plans that need other logical flows. */
static uint64_t
rules_wanted(const struct port_plan *plan)
{
    return (!plan ? 0
            : plan->drops_rules ? 1
            : !(plan->roles & REMOTE_FE_F_FRONTEND) ? 0
            : (uint64_t) plan->dp_key << 32 | plan->port_key);
}

static bool
has_terms(const struct port_plan *plan)
{
    return plan && !smap_is_empty(&plan->terms);
}

static bool
same_terms(const struct port_plan *a, const struct port_plan *b)
{
    return (!has_terms(a) || !has_terms(b)
            ? has_terms(a) == has_terms(b)
            : (rules_wanted(a) == rules_wanted(b)
               && !((a->roles ^ b->roles) & REMOTE_FE_F_HEIR)
               && smap_equal(&a->terms, &b->terms)));
}

static void
note_change(const char *name, const struct port_plan *old,
            struct port_plan *new)
{
    if (old && new && same_plan(old, new)) {
        new->generation = old->generation;
        return;
    }

    sset_add(&offload_plan.changed, name);
    if (rules_wanted(old) != rules_wanted(new)) {
        sset_add(&offload_plan.rules_changed, name);
    }
    offload_plan.terms_changed |= !same_terms(old, new);
    if (new) {
        new->generation = ++offload_plan.generation;
    }
}

void
offload_plan_update(const struct offload_plan_input *in)
{
    struct shash old_ports = SHASH_INITIALIZER(&old_ports);
    const struct sbrec_offload *row;
    struct shash_node *node;

    shash_swap(&old_ports, &offload_plan.ports);
    offload_plan.n_dropping_rules = offload_plan.n_with_terms = 0;

    SBREC_OFFLOAD_TABLE_FOR_EACH (row, in->offloads) {
        const char *name = row->logical_port;
        struct port_plan *old = shash_find_and_delete(&old_ports, name);
        struct port_plan *new = (offload_datapath_is_capable() && in->chassis
                                 ? plan_port(in, row, old) : NULL);

        if (old || new) {
            note_change(name, old, new);
        }
        if (new) {
            shash_add(&offload_plan.ports, name, new);
            offload_plan.n_dropping_rules += new->drops_rules;
            offload_plan.n_with_terms += has_terms(new);
        }
        port_plan_destroy(old);
    }

    SHASH_FOR_EACH (node, &old_ports) {
        note_change(node->name, node->data, NULL);
        port_plan_destroy(node->data);
    }
    shash_destroy(&old_ports);

    /* A match with terms has a part for each port that is served here. */
    offload_plan.terms_changed |= (offload_plan.n_with_terms
                                   && !sset_is_empty(
                                          &offload_plan.rules_changed));
}

void
offload_plan_clear_changes(void)
{
    sset_clear(&offload_plan.changed);
    sset_clear(&offload_plan.rules_changed);
    offload_plan.terms_changed = false;
}

void
offload_plan_destroy(void)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        port_plan_destroy(node->data);
    }
    shash_destroy(&offload_plan.ports);
    sset_destroy(&offload_plan.changed);
    sset_destroy(&offload_plan.rules_changed);
}
