/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/port.h"

#include "openvswitch/ofp-actions.h"
#include "ovs-thread.h"
#include "seq.h"
#include "spillway/rules/view.h"
#include "spillway/session/session.h"
#include "spillway/slots/slots.h"

struct cmap offload_ports = CMAP_INITIALIZER;

/* Rules are added by the main thread but destroyed by RCU's. */
static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;

const char *
port_counter_name(enum port_counter counter)
{
    static const char *const names[] = {
#define COUNTER(ENUM, NAME) NAME,
        PORT_COUNTERS
#undef COUNTER
    };

    return names[counter];
}

struct seq *
offload_ports_seq(void)
{
    static struct ovsthread_once once = OVSTHREAD_ONCE_INITIALIZER;
    static struct seq *seq;

    if (ovsthread_once_start(&once)) {
        seq = seq_create();
        ovsthread_once_done(&once);
    }
    return seq;
}

/* Returns the declaration that is the first of a rule's actions, or NULL. */
static const struct ofpact_remote_fe *
find_declaration(const struct ofpact *ofpacts, size_t len,
                 struct remote_fe *rf)
{
    if (len && ofpacts->type == OFPACT_REMOTE_FE) {
        const struct ofpact_remote_fe *action = ofpact_get_REMOTE_FE(ofpacts);

        if (!remote_fe_decode(action, rf) && rf->op == REMOTE_FE_DECLARE) {
            return action;
        }
    }
    return NULL;
}

static bool
wants_session_table(const struct port_declaration *d)
{
    return (d->rf.flags & REMOTE_FE_F_BACKEND
            && !(d->rf.flags & REMOTE_FE_F_STANDBY));
}

static void
apply_newest_declaration(struct offload_port *port)
    OVS_REQUIRES(mutex)
{
    struct port_declaration *d = CONTAINER_OF(
        ovs_list_back(&port->declarations), struct port_declaration, node);
    uint32_t keys[REMOTE_FE_MAX_MEMBERS];

    for (size_t i = 0; i < d->rf.n_members; i++) {
        keys[i] = slots_member_key(d->rf.members[i].name);
    }
    links_set_members(&port->links, keys, d->rf.n_members);

    if (d->zone) {
        session_zone_set_active(d->zone, wants_session_table(d));
        if (d->rf.flags & REMOTE_FE_F_HEIR) {
            session_zone_hold(d->zone, LLONG_MAX);
        }
    }
    ovsrcu_set(&port->declaration, d);
}

void
offload_rule_added(const void *rule, const struct uuid *bridge,
                   const struct ofpact *ofpacts, size_t ofpacts_len)
{
    const struct ofpact_remote_fe *action;
    struct port_declaration *d;
    struct offload_port *port;
    struct remote_fe rf;

    action = find_declaration(ofpacts, ofpacts_len, &rf);
    if (!action) {
        return;
    }

    d = xzalloc(sizeof *d);
    d->rule = rule;
    d->bridge = *bridge;
    d->action = xmemdup(action, action->ofpact.len);
    remote_fe_decode(d->action, &d->rf);
    if (rf.flags & (REMOTE_FE_F_BACKEND | REMOTE_FE_F_HEIR)
        && sessions_are_attached()) {
        d->zone = session_zone_ref(rf.zone);
    }

    ovs_mutex_lock(&mutex);
    port = offload_port_find(rf.id);

    bool is_new = !port;

    if (is_new) {
        port = xzalloc(sizeof *port);
        port->id = rf.id;
        ovs_list_init(&port->declarations);
    }
    ovs_list_push_back(&port->declarations, &d->node);
    apply_newest_declaration(port);
    if (is_new) {
        cmap_insert(&offload_ports, &port->node, port->id);
    }
    ovs_mutex_unlock(&mutex);

    seq_change(offload_ports_seq());
}

static void
declaration_free(struct port_declaration *d)
{
    session_zone_unref(d->zone);
    free(d->action);
    free(d);
}

void
offload_rule_removed(const void *rule, const struct ofpact *ofpacts,
                     size_t ofpacts_len)
{
    struct port_declaration *d;
    struct offload_port *port;
    struct remote_fe rf;

    if (!find_declaration(ofpacts, ofpacts_len, &rf)) {
        return;
    }

    ovs_mutex_lock(&mutex);
    port = offload_port_find(rf.id);
    LIST_FOR_EACH (d, node, &port->declarations) {
        if (d->rule == rule) {
            break;
        }
    }
    ovs_assert(d);

    ovs_list_remove(&d->node);
    if (d->zone && d->rf.flags & REMOTE_FE_F_HEIR) {
        session_zone_hold(d->zone, 0);
    }
    if (ovs_list_is_empty(&port->declarations)) {
        cmap_remove(&offload_ports, &port->node, port->id);
        views_forget_port(port->id);
        ovsrcu_postpone(free, port);
    } else {
        apply_newest_declaration(port);
    }
    ovsrcu_postpone(declaration_free, d);
    ovs_mutex_unlock(&mutex);

    seq_change(offload_ports_seq());
}
