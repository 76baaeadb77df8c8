/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/monitor.h"

#include "connectivity.h"
#include "ofproto/ofproto-dpif.h"
#include "openvswitch/json.h"
#include "openvswitch/ofp-actions.h"
#include "openvswitch/poll-loop.h"
#include "seq.h"
#include "spillway/offload/port.h"
#include "spillway/session/session.h"
#include "spillway/settings.h"
#include "spillway/slots/slots.h"
#include "spillway/wire/wire.h"
#include "timeval.h"

/* How often to look at the links: all healthy, and not. */
#define CALM_MSEC 250
#define DOUBT_MSEC 10

/* A copy of a port's sessions that is being kept on its heir. */
struct migration {
    struct hmap_node node;      /* Hashed by the port's id. */
    uint16_t zone;
    uint32_t heir;
    struct sync_sender *sender;
    bool wanted;
};

static struct hmap migrations = HMAP_INITIALIZER(&migrations);

static uint64_t ports_seqno;
static long long next_check = LLONG_MAX;
static char *report;

/* Runs 'packet' through the declaration's members with operation 'op'. */
static void
execute(const struct port_declaration *d, enum remote_fe_op op, uint8_t flags,
        struct dp_packet *packet)
{
    struct ofproto_dpif *ofproto = ofproto_dpif_lookup_by_uuid(&d->bridge);
    struct remote_fe rf = d->rf;
    struct ofpbuf ofpacts;
    struct flow flow;

    if (ofproto) {
        rf.op = op;
        rf.flags = flags;
        ofpbuf_init(&ofpacts, 0);
        remote_fe_put(&ofpacts, &rf);
        flow_extract(packet, &flow);
        flow.in_port.ofp_port = OFPP_NONE;
        ofproto_dpif_execute_actions(ofproto,
                                     ofproto_dpif_get_tables_version(ofproto),
                                     &flow, NULL, ofpacts.data, ofpacts.size,
                                     packet);
        ofpbuf_uninit(&ofpacts);
    }
    dp_packet_delete(packet);
}

/* Makes each epoch due that this backend has had for long enough. */
static void
advance_epoch(struct offload_port *port, uint32_t epoch)
{
    long long lag = spillway_setting(SETTING_RULES_LAG) * 1000LL;

    if (time_msec() >= port->next_epoch_since + lag) {
        offload_port_set_due_epoch(port, port->next_epoch);
        if (epoch != port->next_epoch) {
            port->next_epoch = epoch;
            port->next_epoch_since = time_msec();
        }
    }
}

static void
read_timeout_policy(const struct port_declaration *d)
{
    struct ofproto_dpif *ofproto = ofproto_dpif_lookup_by_uuid(&d->bridge);
    unsigned int id = 0;
    bool unwildcard;
    char *name;

    if (ofproto && ofproto_dpif_ct_zone_timeout_policy_get_name(
            ofproto->backer, d->rf.zone, ETH_TYPE_IP, IPPROTO_TCP, &name,
            &unwildcard)) {
        str_to_uint(name, 10, &id);
        free(name);
    }
    session_zone_set_timeout_policy(d->zone, id);
}

/* Probes the doubtful frontends of 'port', and returns how they all are.  Sets
 * '*doubt' if there is more to find out soon. */
static struct json *
check_frontends(struct offload_port *port, const struct port_declaration *d,
                bool *doubt)
{
    struct json *ready = json_array_create_empty();
    struct json *stale = json_array_create_empty();
    struct json *down = json_array_create_empty();
    struct json *json = json_object_create();
    long long now = time_usec();
    bool probe = false;
    uint64_t n_received;

    for (size_t i = 0; i < d->rf.n_members; i++) {
        const struct remote_fe_member *m = &d->rf.members[i];
        struct link *link = links_find(&port->links,
                                       slots_member_key(m->name));

        if (!link
            || (m->role != MEMBER_FRONTEND && m->role != MEMBER_PINNED)) {
            continue;
        }

        /* A brief suspicion is no news. */
        if (link_is_down(link, now)) {
            json_array_add(down, json_string_create(m->name));
        } else if (link_is_stale(link)) {
            json_array_add(stale, json_string_create(m->name));
        } else if (link_has_answered(link)) {
            json_array_add(ready, json_string_create(m->name));
        }
        if (link_health(link, now) != LINK_HEALTHY) {
            probe |= link_probe_is_due(link, now);
            *doubt = true;
        }
    }

    /* A port that only receives sends no probes of its own. */
    atomic_read_relaxed(&port->counters[PORT_BACKEND_IN], &n_received);
    bool idle = n_received == port->n_received_when_checked;

    port->n_received_when_checked = n_received;
    if (probe || !idle) {
        void *unused;

        execute(d, REMOTE_FE_PROBE, idle ? REMOTE_FE_F_STANDBY : 0,
                wire_control_new(0, &unused));
    }
    json_object_put(json, "ready", ready);
    json_object_put(json, "stale", stale);
    json_object_put(json, "down", down);
    return json;
}

static void
migration_destroy(struct migration *m)
{
    struct offload_port *port = offload_port_find(m->node.hash);

    if (port) {
        ovsrcu_set(&port->sync_sender, NULL);
    }
    sync_sender_destroy(m->sender);
    hmap_remove(&migrations, &m->node);
    free(m);
}

static void
want_migration(struct offload_port *port, uint16_t zone, uint32_t heir)
{
    struct hmap_node *node = hmap_first_with_hash(&migrations, port->id);
    struct migration *m = node ? CONTAINER_OF(node, struct migration, node)
                               : NULL;

    if (m && (m->zone != zone || m->heir != heir)) {
        migration_destroy(m);
        m = NULL;
    }
    if (!m) {
        m = xmalloc(sizeof *m);
        m->zone = zone;
        m->heir = heir;
        m->sender = sync_sender_create(zone);
        hmap_insert(&migrations, &m->node, port->id);
    }
    ovsrcu_set(&port->sync_sender, m->sender);
    m->wanted = true;
}

static void
check_ports(void)
{
    struct json *json = json_object_create();
    struct offload_port *port;
    struct migration *m;
    bool doubt = false;

    HMAP_FOR_EACH (m, node, &migrations) {
        m->wanted = false;
    }

    CMAP_FOR_EACH (port, node, &offload_ports) {
        const struct port_declaration *d = offload_port_declaration(port);
        char id[16];

        if (!(d->rf.flags & REMOTE_FE_F_BACKEND) || !d->zone) {
            continue;
        }
        read_timeout_policy(d);
        advance_epoch(port, d->rf.epoch);
        snprintf(id, sizeof id, "%"PRIu32, port->id);
        json_object_put(json, id, check_frontends(port, d, &doubt));

        for (size_t i = 0; i < d->rf.n_members; i++) {
            if (d->rf.members[i].role == MEMBER_HEIR) {
                want_migration(port, d->rf.zone,
                               slots_member_key(d->rf.members[i].name));
                break;
            }
        }
    }

    HMAP_FOR_EACH_SAFE (m, node, &migrations) {
        if (!m->wanted) {
            migration_destroy(m);
        }
    }

    bool idle = shash_is_empty(json_object(json));
    char *new_report = idle ? NULL : json_to_string(json, JSSF_SORT);

    if (!nullable_string_is_equal(report, new_report)) {
        seq_change(connectivity_seq_get());
    }
    free(report);
    report = new_report;
    json_destroy(json);

    next_check = (idle ? LLONG_MAX
                       : time_msec() + (doubt ? DOUBT_MSEC : CALM_MSEC));
}

void
offload_monitor_run(void)
{
    uint64_t seqno = seq_read(offload_ports_seq());
    struct migration *m;

    if (seqno != ports_seqno || time_msec() >= next_check) {
        ports_seqno = seqno;
        check_ports();
    }

    HMAP_FOR_EACH (m, node, &migrations) {
        struct offload_port *port = offload_port_find(m->node.hash);
        struct dp_packet_batch messages;
        struct dp_packet *message;

        dp_packet_batch_init(&messages);
        if (port) {
            sync_sender_run(m->sender, &messages);
        }
        DP_PACKET_BATCH_FOR_EACH (i, message, &messages) {
            execute(offload_port_declaration(port), REMOTE_FE_SYNC, 0,
                    message);
        }
    }
}

void
offload_monitor_wait(void)
{
    struct migration *m;

    seq_wait(offload_ports_seq(), ports_seqno);
    poll_timer_wait_until(next_check);
    HMAP_FOR_EACH (m, node, &migrations) {
        sync_sender_wait(m->sender);
    }
}

/* Returns, as JSON for ovn-controller, which frontends of each port are ready,
 * stale and down.  Returns NULL if this chassis is no port's backend. */
const char *
offload_monitor_report(void)
{
    return report;
}
