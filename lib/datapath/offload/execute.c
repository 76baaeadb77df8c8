/* SPDX-License-Identifier: Apache-2.0 */

/* Executes the remote_fe datapath action. */

#include <config.h>
#include "spillway/offload/execute.h"

#include "spillway/offload/protocol.h"
#include "spillway/offload/transmit.h"
#include "spillway/session/session.h"
#include "spillway/settings.h"
#include "spillway/slots/listener.h"

static void
execute_send(const struct execution *x, struct dp_packet_batch *batch)
{
    struct dp_packet *packet;
    struct candidates c;

    candidates_init(&c, x);
    if (x->action.then.actions && c.health != LINK_HEALTHY) {
        offload_port_count(x->port, PORT_BYPASSED, batch->count);
        execution_run(x, &x->action.then, batch);
        transmit_probes(x, &c, c.doubtful);
        return;
    }

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        packet->md.pkt_mark = x->action.params->word;
    }
    transmit_spread(x, &c, batch, false);
}

/* The backend probes all its frontends, not only those in use, so that it
 * knows of a dead one by the time a sender's packets need a reply. */
static void
send_states(const struct execution *x, struct dp_packet_batch *batch)
{
    struct candidates c;

    candidates_init(&c, x);
    transmit_spread(x, &c, batch, true);
}

static void
execute_track(const struct execution *x, struct dp_packet_batch *batch)
{
    const struct odp_remote_fe *params = x->action.params;
    uint8_t requests[NETDEV_MAX_BURST];
    uint8_t results[NETDEV_MAX_BURST];
    struct dp_packet *packet;

    memset(requests, SESSION_UPDATE, sizeof requests);
    session_track(params->zone, batch, x->dp->dl_type, requests, results,
                  x->dp->now / 1000);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        packet->md.pkt_mark = params->word | results[i] << WIRE_DATA_SHIFT;
    }
    send_states(x, batch);
}

#define ASK_KEEPS (WIRE_JOURNEY_MASK | RESIDUE_WAS_RELATED << WIRE_DATA_SHIFT)

enum fate { FATE_ASK, FATE_DROP, FATE_PASS };

static inline enum fate
apply_pre_action(uint8_t pre, uint8_t result)
{
    uint8_t new = pre & PRE_NEW_MASK;

    switch (result & ~SESSION_FOUND) {
    case SESSION_NEW:
        return !new ? FATE_ASK : new == PRE_NEW_DROP ? FATE_DROP : FATE_PASS;
    case SESSION_ESTABLISHED:
        return pre & PRE_ESTABLISHED_PASS ? FATE_PASS : FATE_ASK;
    case SESSION_REPLY:
        return pre & PRE_REPLY_PASS ? FATE_PASS : FATE_ASK;
    case SESSION_INVALID:
        return pre & PRE_INVALID_DROP ? FATE_DROP : FATE_ASK;
    default:
        return FATE_ASK;
    }
}

static inline uint8_t
request_for(uint32_t word)
{
    uint8_t data = wire_data(word);

    return (wire_kind(word) == WIRE_VERDICT ? data & VERDICT_REQUEST_MASK
            : (data & PRE_NEW_MASK) == PRE_NEW_OPEN
            ? SESSION_UPDATE | SESSION_OPEN : SESSION_UPDATE);
}

/* Sends each packet on, back to a frontend or nowhere, as its word and its
 * entry in 'results' say. */
static void
dispose(const struct execution *x, struct dp_packet_batch *batch,
        const uint8_t results[])
{
    struct dp_packet_batch passed, asked;
    struct dp_packet *packet;

    dp_packet_batch_init(&passed);
    dp_packet_batch_init(&asked);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        uint32_t word = packet->md.pkt_mark;
        enum fate fate = (wire_kind(word) == WIRE_PRE_ACTION
                          ? apply_pre_action(wire_data(word), results[i])
                          : wire_data(word) & VERDICT_PASS ? FATE_PASS
                          : FATE_DROP);

        if (OVS_LIKELY(fate == FATE_PASS)) {
            packet->md.pkt_mark = 0;
            packet->md.ct_state = 0;
            dp_packet_batch_add(&passed, packet);
        } else if (fate == FATE_ASK) {
            packet->md.pkt_mark = (wire_word(WIRE_STATE, results[i])
                                   | (word & ASK_KEEPS));
            dp_packet_batch_add(&asked, packet);
        } else {
            dp_packet_delete(packet);
        }
    }

    offload_port_count(x->port, PORT_DENIED,
                       batch->count - passed.count - asked.count);
    execution_run(x, &x->action.then, &passed);
    if (asked.count) {
        offload_port_count(x->port, PORT_ASKED, asked.count);
        send_states(x, &asked);
    }
}

/* The fragment that makes a datagram whole. */
struct last_fragment {
    const struct execution *x;
    uint32_t word;
};

static void
dispose_fragments(const void *last_, struct dp_packet_batch *batch,
                  const uint8_t results[])
{
    const struct last_fragment *last = last_;
    struct dp_packet *packet;

    /* The others may have been waiting in a commit.  As in stock, all now go
     * through the ACLs. */
    if (wire_kind(last->word) == WIRE_PRE_ACTION) {
        DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
            packet->md.pkt_mark = last->word;
        }
        dispose(last->x, batch, results);
        return;
    }

    /* A denied one was committed to block a session that was established. */
    uint8_t states[NETDEV_MAX_BURST];

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        uint32_t word = packet->md.pkt_mark;

        states[i] = results[i];
        if (wire_kind(word) == WIRE_VERDICT && wire_data(word) & SESSION_OPEN
            && !(wire_data(word) & VERDICT_PASS)) {
            packet->md.pkt_mark = (wire_word(WIRE_PRE_ACTION, 0)
                                   | (word & WIRE_JOURNEY_MASK));
            states[i] = (SESSION_ESTABLISHED | SESSION_FOUND
                         | STATE_AFTER_COMMIT);
        }
    }
    dispose(last->x, batch, states);
}

static void
execute_resume(const struct execution *x, struct dp_packet_batch *batch)
{
    const struct odp_remote_fe *params = x->action.params;
    uint8_t requests[NETDEV_MAX_BURST];
    uint8_t results[NETDEV_MAX_BURST] = { 0 };
    struct dp_packet *packet;

    if (OVS_UNLIKELY(params->flags & ODP_F_FRAGMENTS)) {
        DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
            struct last_fragment last = { x, packet->md.pkt_mark };

            session_track_fragment(params->zone, packet, x->dp->dl_type,
                                   request_for(last.word), x->dp->now / 1000,
                                   dispose_fragments, &last);
        }
        return;
    } else if (OVS_LIKELY(params->flags & ODP_F_TRACK)) {
        DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
            requests[i] = request_for(packet->md.pkt_mark);
        }
        session_track(params->zone, batch, x->dp->dl_type, requests, results,
                      x->dp->now / 1000);
    }
    dispose(x, batch, results);
}

static void
execute_forward(const struct execution *x, struct dp_packet_batch *batch)
{
    const struct odp_remote_fe *params = x->action.params;
    struct dp_packet *packet;

    if (!x->action.n_members) {
        dp_packet_delete_batch(batch, true);
        return;
    }

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        struct pkt_metadata *md = &packet->md;

        md->pkt_mark = params->word | (md->pkt_mark & params->keep);
        md->ct_mark = params->context.mark;
        md->ct_label = get_32aligned_u128(&params->context.label);
    }
    transmit_to(x, 0, batch);
}

static void
execute_count(const struct execution *x, struct dp_packet_batch *batch)
{
    struct dp_packet *packet;

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        packet->md.pkt_mark = 0;
        packet->md.ct_state = 0;
    }
    execution_run(x, &x->action.then, batch);
}

static void
execute_direct(const struct execution *x, struct dp_packet_batch *batch)
{
    if (listener_hears(x->action.params->seed, x->dp->now)) {
        execute_count(x, batch);
    } else {
        execute_forward(x, batch);
    }
}

static enum link_answer
frontend_answer(const struct execution *x, enum link_answer answer,
                const struct dp_packet *probe)
{
    if (x->action.n_members) {
        struct in6_addr sender = flow_tnl_src(&probe->md.tunnel);
        struct candidates c;

        listener_probed(listener_key(&sender),
                        wire_data(probe->md.pkt_mark) & LINK_PROBE_DEAF,
                        x->dp->now);

        /* It is of use to a sender only if it reaches the backend. */
        candidates_init(&c, x);
        transmit_probes(x, &c, 1);
        answer = c.health == LINK_HEALTHY ? answer : LINK_BUSY;
    } else {
        offload_port_set_due_epoch(x->port, link_message_get_epoch(probe));
    }

    return (!spillway_setting(SETTING_HELPER) ? LINK_LEAVING
            : offload_port_is_stale(x->port) ? LINK_STALE
            : answer);
}

static void
execute_answer(const struct execution *x, struct dp_packet_batch *batch)
{
    struct dp_packet *packet;

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        enum link_answer answer = wire_data(x->action.params->word);

        if (x->action.params->flags & ODP_F_FRONTEND) {
            answer = frontend_answer(x, answer, packet);
            link_message_set_epoch(packet, 0);
        } else {
            link_message_set_epoch(packet, offload_port_due_epoch(x->port));
        }
        wire_control_push(packet, wire_word(WIRE_ANSWER, answer));
    }
    execution_run(x, &x->action.then, batch);
}

static void
execute_probe(const struct execution *x, struct dp_packet_batch *batch)
{
    struct candidates c;

    candidates_init(&c, x);
    transmit_probes(x, &c, (x->action.params->flags & ODP_F_ALL
                            ? candidates_all(&c) : c.doubtful));
    dp_packet_delete_batch(batch, true);
}

static void
execute_import(const struct execution *x, struct dp_packet_batch *batch)
{
    struct session_zone *zone = offload_port_declaration(x->port)->zone;
    struct dp_packet_batch acks;
    struct dp_packet *packet;

    dp_packet_batch_init(&acks);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        struct dp_packet *ack = (!zone ? NULL
                                 : sync_receive(&x->port->sync_receiver, zone,
                                                packet, x->dp->now / 1000));
        if (ack) {
            dp_packet_batch_add(&acks, ack);
        }
    }
    dp_packet_delete_batch(batch, true);
    execution_run(x, &x->action.then, &acks);
}

static bool
may_execute(const struct execution *x)
{
    enum odp_remote_fe_op op = x->action.params->op;

    /* A port that has gone is not ready, and has no sessions to take in. */
    return (!sessions_are_frozen()
            && (x->port || (op != ODP_REMOTE_FE_ANSWER
                            && op != ODP_REMOTE_FE_IMPORT)));
}

/* Returns how many packets it dealt with as a backend or a frontend.  Those
 * are what shortcuts are for. */
size_t
offload_execute(const struct offload_datapath *dp,
                struct dp_packet_batch *batch, const struct nlattr *action,
                bool should_steal)
{
    struct dp_packet_batch copy;
    struct execution x;

    x.dp = dp;
    if (OVS_UNLIKELY(!odp_remote_fe_decode(action, &x.action))) {
        dp_packet_delete_batch(batch, should_steal);
        return 0;
    }
    x.port = offload_port_find(x.action.params->id);
    if (OVS_UNLIKELY(!may_execute(&x))) {
        dp_packet_delete_batch(batch, should_steal);
        return 0;
    }

    if (!should_steal) {
        dp_packet_batch_clone(&copy, batch);
        dp_packet_batch_reset_cutlen(batch);
        batch = &copy;
    }
    dp_packet_batch_apply_cutlen(batch);

    size_t n = dp_packet_batch_size(batch);

    offload_port_count(x.port, x.action.params->counter, n);
    switch ((enum odp_remote_fe_op) x.action.params->op) {
    case ODP_REMOTE_FE_SEND:
        execute_send(&x, batch);
        return 0;
    case ODP_REMOTE_FE_TRACK:
        execute_track(&x, batch);
        break;
    case ODP_REMOTE_FE_RESUME:
        execute_resume(&x, batch);
        break;
    case ODP_REMOTE_FE_FORWARD:
        execute_forward(&x, batch);
        break;
    case ODP_REMOTE_FE_DIRECT:
        execute_direct(&x, batch);
        break;
    case ODP_REMOTE_FE_COUNT:
        execute_count(&x, batch);
        break;
    case ODP_REMOTE_FE_ANSWER:
        execute_answer(&x, batch);
        break;
    case ODP_REMOTE_FE_PROBE:
        execute_probe(&x, batch);
        break;
    case ODP_REMOTE_FE_IMPORT:
        execute_import(&x, batch);
        break;
    }
    return n;
}
