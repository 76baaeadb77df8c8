/* SPDX-License-Identifier: Apache-2.0 */

/* Translates remote_fe for senders and backends. */

#include <config.h>
#include "spillway/offload/xlate.h"

#include "netdev.h"
#include "openvswitch/ofp-actions.h"
#include "spillway/offload/compose.h"
#include "spillway/offload/protocol.h"

/* A broadcast to many offloaded ports would outgrow one datapath flow. */
#define MAX_ACTIONS_BEFORE 16384

static void
compose_frontends(const struct composer *c)
{
    size_t n = 0;

    for (size_t i = 0; i < c->rf.n_members && n < ODP_MAX_MEMBERS; i++) {
        if (remote_fe_is_frontend(c->rf.members[i].role)) {
            compose_member(c, &c->rf.members[i], COMPOSE_UNCOUNTED);
            n++;
        }
    }
}

static bool
is_fragment(const struct flow *flow)
{
    return is_ip_any(flow) && flow->nw_frag & FLOW_NW_FRAG_ANY;
}

/* Returns the data of a query.  Stock's tunnels carry no residue either. */
static uint8_t
query_data(const struct composer *c)
{
    if (!(c->rf.flags & REMOTE_FE_F_BACKEND)
        || c->rf.flags & REMOTE_FE_F_OUTBOUND) {
        return 0;
    }

    c->masks->ct_state = UINT8_MAX;
    if (c->flow->ct_state) {
        c->masks->ct_mark = UINT32_MAX;
        c->masks->ct_label = OVS_U128_MAX;
    }
    return compose_residue(c);
}

static void
translate_send(const struct composer *c, enum port_counter counter)
{
    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_SEND,
        .counter = counter,
        .word = wire_word(WIRE_QUERY, query_data(c)) | compose_journey(c),
        .seed = c->rf.seed,
    };
    size_t start = compose_start(c, &params);

    compose_frontends(c);
    if (c->rest_len) {
        compose_then(c, c->rest, c->rest_len, COMPOSE_UNCOUNTED);
    }
    compose_end(c, start);
}

static void
translate_track(struct composer *c)
{
    c->rf.flags |= REMOTE_FE_F_OUTBOUND;
    c->rest_len = 0;

    /* Only the ACLs know whether a fragment has to wait for the others. */
    if (!is_ip_any(c->flow) || is_fragment(c->flow)) {
        translate_send(c, PORT_BACKEND_OUT);
        return;
    }

    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_TRACK,
        .counter = PORT_BACKEND_OUT,
        .zone = c->rf.zone,
        .word = wire_word(WIRE_STATE, 0) | compose_journey(c),
        .seed = c->rf.seed,
    };
    size_t start = compose_start(c, &params);

    compose_frontends(c);
    compose_end(c, start);
}

static void
translate_resume(struct composer *c)
{
    compose_receive(c);

    enum wire_kind kind = wire_kind(c->word);
    bool track = kind == WIRE_PRE_ACTION;

    if (kind == WIRE_VERDICT) {
        c->masks->pkt_mark |= ((VERDICT_RESIDUE | VERDICT_REQUEST_MASK)
                               << WIRE_DATA_SHIFT);
        if (wire_data(c->word) & VERDICT_RESIDUE) {
            compose_receive_residue(c);
        } else {
            track = wire_data(c->word) & VERDICT_REQUEST_MASK;
        }
    }

    if (!compose_is_from_member(c) || (track && !is_ip_any(c->flow))) {
        xlate_ext_report(c->ext, "not a frontend's message; dropping");
        compose_count(c, PORT_FORBIDDEN);
    } else if (kind == WIRE_PROBE) {
        compose_answer(c, 0, NULL);
    } else if (kind == WIRE_PRE_ACTION || kind == WIRE_VERDICT) {
        struct odp_remote_fe params = {
            .op = ODP_REMOTE_FE_RESUME,
            .counter = (c->word & WIRE_OUTBOUND ? PORT_HANDED_BACK
                                                : PORT_BACKEND_IN),
            .zone = c->rf.zone,
            .flags = (!track ? 0 : is_fragment(c->flow) ? ODP_F_FRAGMENTS
                                                        : ODP_F_TRACK),
            .seed = c->rf.seed,
        };
        size_t start = compose_start(c, &params);

        if (kind == WIRE_PRE_ACTION || params.flags & ODP_F_FRAGMENTS) {
            compose_frontends(c);
        }
        xlate_ext_report(c->ext, "if the packet passes:");
        compose_then(c, c->rest, c->rest_len, COMPOSE_REAL);
        compose_end(c, start);
    } else {
        compose_count(c, PORT_FORBIDDEN);
    }
    compose_receive_done(c, false);
}

static void
translate_import(struct composer *c)
{
    compose_receive(c);
    if (compose_is_from_member(c) && wire_kind(c->word) == WIRE_SYNC) {
        struct odp_remote_fe params = {
            .op = ODP_REMOTE_FE_IMPORT,
            .counter = PORT_SYNC,
        };
        size_t start = compose_start(c, &params);

        compose_reply(c);
        compose_end(c, start);
    } else {
        compose_count(c, PORT_FORBIDDEN);
    }
    compose_receive_done(c, false);
}

static void
translate_probe(const struct composer *c)
{
    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_PROBE,
        .flags = c->rf.flags & REMOTE_FE_F_STANDBY ? 0 : ODP_F_ALL,
    };
    size_t start = compose_start(c, &params);

    compose_frontends(c);
    compose_end(c, start);
}

static void
translate_sync(const struct composer *c)
{
    const struct remote_fe_member *heir = compose_find_member(c, MEMBER_HEIR);
    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_FORWARD,
        .counter = PORT_SYNC,
        .word = wire_word(WIRE_SYNC, 0),
    };

    if (heir) {
        size_t start = compose_start(c, &params);

        compose_member(c, heir, COMPOSE_REAL);
        compose_end(c, start);
    }
}

/* Returns true if 'flow', which is addressed to a tunnel endpoint, may leave
 * its tunnel as it is output to 'netdev'.  OVS allows that at any device with
 * an IP address, such as a VM's tap, where a tenant could pose as a member. */
bool
offload_xlate_may_terminate(const struct netdev *netdev,
                            const struct flow *flow)
{
    struct eth_addr mac;

    return (cmap_is_empty(&offload_ports)
            || (!netdev_get_etheraddr(netdev, &mac)
                && eth_addr_equals(mac, flow->dl_dst)));
}

/* Translates 'action', a remote_fe, and those after it up to 'end'. */
void
offload_xlate(const struct xlate_ext *ext, const struct ofpact *action,
              const struct ofpact *end)
{
    struct composer *c = xmalloc(sizeof *c);

    c->ext = ext;
    c->flow = &ext->xin->flow;
    c->masks = &ext->wc->masks;
    c->odp = ext->odp_actions;
    c->rest = ofpact_next(action);
    c->rest_len = (const char *) end - (const char *) c->rest;

    if (!ext->userspace) {
        xlate_ext_report(ext, "needs the userspace datapath; dropping");
    } else if (c->odp->size > MAX_ACTIONS_BEFORE
               && xlate_ext_fork(ext, action)) {
        xlate_ext_report(ext, "going on in a flow of its own");
    } else if (!remote_fe_decode(ofpact_get_REMOTE_FE(action), &c->rf)) {
        switch (c->rf.op) {
        case REMOTE_FE_TRACK:
            translate_track(c);
            break;
        case REMOTE_FE_SEND:
            translate_send(c, (c->rf.flags & REMOTE_FE_F_OUTBOUND
                               ? PORT_BACKEND_OUT : PORT_SENT));
            break;
        case REMOTE_FE_RESUME:
            translate_resume(c);
            break;
        case REMOTE_FE_EVALUATE:
            frontend_evaluate(c);
            break;
        case REMOTE_FE_VERDICT:
            frontend_verdict(c);
            break;
        case REMOTE_FE_IMPORT:
            translate_import(c);
            break;
        case REMOTE_FE_PROBE:
            translate_probe(c);
            break;
        case REMOTE_FE_SYNC:
            translate_sync(c);
            break;
        case REMOTE_FE_DECLARE:
        case N_REMOTE_FE_OPS:
            break;
        }
    }
    free(c);
}
