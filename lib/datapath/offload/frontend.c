/* SPDX-License-Identifier: Apache-2.0 */

/* Translates remote_fe for frontends.
 *
 * A frontend runs OVN's own flows for the port's ACLs, and knows nothing of
 * what they mean.  It only stands in for ct(), and watches whether the packet
 * comes out at the other end and what was committed on the way.  When the
 * state is unknown, it does that for each likely state. */

#include <config.h>

#include "netdev-native-tnl.h"
#include "netlink.h"
#include "nx-match.h"
#include "openvswitch/ofp-actions.h"
#include "spillway/offload/compose.h"
#include "spillway/offload/protocol.h"
#include "spillway/rules/xlate.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"
#include "spillway/slots/listener.h"

/* One run through the ACLs. */
struct evaluation {
    /* The session.  Commits change the mark and the label. */
    uint8_t result;
    uint32_t mark;
    ovs_u128 label;

    bool tracked;               /* The flows asked for the state. */
    bool committed;
    size_t commit_ofs;          /* The size of the datapath actions then. */
    bool marked;                /* A commit set the mark or the label. */
    bool changed;               /* And to something new. */
    bool passed;
    bool failed;                /* They need what a frontend cannot do. */
    bool has_effects;           /* They log, sample or reject. */
    struct eth_addr eth_dst;    /* If passed.  A session may redirect it. */
    uint8_t residue;            /* If passed. */
};

/* Stands in for ct() during an evaluation. */
void
offload_xlate_ct(const struct xlate_ext *ext,
                 const struct ofpact_conntrack *ct)
{
    struct evaluation *e = ext->offload->evaluation;
    struct flow *flow = &ext->xin->flow;
    const struct ofpact *a;

    flow->ct_mark = e->mark;
    flow->ct_label = e->label;
    OFPACT_FOR_EACH (a, ct->actions, ofpact_ct_get_action_len(ct)) {
        if (a->type == OFPACT_SET_FIELD) {
            const struct ofpact_set_field *sf = ofpact_get_SET_FIELD(a);

            mf_set_flow_value_masked(sf->field, sf->value,
                                     ofpact_set_field_mask(sf), flow);
            e->marked = true;
        } else if (a->type == OFPACT_REG_MOVE) {
            const struct ofpact_reg_move *move = ofpact_get_REG_MOVE(a);

            /* The source may be a header field, such as eth.src. */
            mf_write_subfield_flow(&move->src, &exact_sub_match_mask,
                                   &ext->wc->masks);
            mf_subfield_copy(&move->src, &move->dst, flow, NULL);
            e->marked = true;
        } else if (a->type != OFPACT_NAT
                   || ofpact_get_NAT(a)->range_af != AF_UNSPEC) {
            e->failed = true;
        }
    }
    e->changed |= (flow->ct_mark != e->mark
                   || !ovs_u128_equals(flow->ct_label, e->label));
    e->mark = flow->ct_mark;
    e->label = flow->ct_label;
    if (ct->flags & NX_CT_F_COMMIT && !e->committed) {
        e->committed = true;
        e->commit_ofs = ext->odp_actions->size;
    }

    if (ct->recirc_table != NX_CT_RECIRC_NONE && !e->failed) {
        e->tracked = true;
        flow->ct_state = session_state_to_ct_state(e->result);
        xlate_ext_report(ext, "takes its result from the backend's session");
        xlate_ext_resubmit(ext, ct->recirc_table);
    }
    flow_clear_conntrack(flow);
}

/* Returns true if any of 'actions' would carry on outside the evaluation. */
static bool
recirculates(const struct nlattr *actions, size_t len)
{
    const struct nlattr *a;
    size_t left;

    NL_ATTR_FOR_EACH_UNSAFE (a, left, actions, len) {
        if (a->nla_type == OVS_ACTION_ATTR_RECIRC
            || (a->nla_type == OVS_ACTION_ATTR_CLONE
                && recirculates(nl_attr_get(a), nl_attr_get_size(a)))) {
            return true;
        }
    }
    return false;
}

/* Keeps of the effects from offset 'start' only those on one side of the
 * commit.  See STATE_AFTER_COMMIT. */
static void
split_effects(struct ofpbuf *odp, size_t start, const struct evaluation *e)
{
    bool held = e->committed && !e->passed;
    size_t n_after = held ? odp->size - e->commit_ofs : 0;

    if (e->result & STATE_AFTER_COMMIT) {
        memmove(ofpbuf_at(odp, start, 0),
                ofpbuf_at(odp, odp->size - n_after, 0), n_after);
        nl_msg_reset_size(odp, start + n_after);
    } else {
        nl_msg_reset_size(odp, odp->size - n_after);
    }
}

/* Runs the ACLs for a session with 'result'.  Leaves their side effects in the
 * datapath actions, as a clone so that they cannot change the packet. */
static struct evaluation
evaluate(const struct composer *c, uint8_t result, enum compose_mode mode)
{
    struct evaluation e = { .result = result };
    size_t start = nl_msg_start_nested(c->odp, OVS_ACTION_ATTR_CLONE);
    size_t effects = c->odp->size;

    if (result & SESSION_LABELLED) {
        e.mark = c->mark;
        e.label = c->label;
    } else if (result & SESSION_BLOCKED) {
        e.mark = SESSION_MARK_BLOCKED;
    }

    c->ext->offload->evaluation = &e;
    compose_nested(c, c->rest, c->rest_len, mode);
    c->ext->offload->evaluation = NULL;

    if (e.failed || recirculates(ofpbuf_at(c->odp, effects, 0),
                                 c->odp->size - effects)) {
        xlate_ext_report(c->ext, "needs address translation; dropping");
        e.passed = e.committed = false;
        nl_msg_reset_size(c->odp, effects);
    } else if (c->flow->nw_frag & FLOW_NW_FRAG_ANY) {
        split_effects(c->odp, effects, &e);
    }
    e.has_effects = !nl_msg_end_non_empty_nested(c->odp, start);
    return e;
}

/* Returns true if the ACLs do 'pass', or drop, a packet with 'result' and
 * leave it at that. */
static bool
only_decides(const struct composer *c, uint8_t result, bool pass)
{
    size_t start = c->odp->size;
    struct evaluation e = evaluate(c, result, COMPOSE_DRY);

    nl_msg_reset_size(c->odp, start);
    return e.passed == pass && !e.has_effects && !e.changed;
}

static uint8_t
pre_action(const struct composer *c, const struct evaluation *new)
{
    uint8_t pre = 0;

    if (c->flow->ct_state & CS_RELATED) {
        return RESIDUE_WAS_RELATED;
    }

    /* A fragment's fate depends on when its datagram becomes whole, and an
     * outbound packet needs a residue. */
    if (c->flow->nw_frag & FLOW_NW_FRAG_ANY || c->word & WIRE_OUTBOUND) {
        return 0;
    }

    if (!new->has_effects && !new->changed) {
        pre = (new->passed ? (new->committed ? PRE_NEW_OPEN : PRE_NEW_PASS)
               : new->committed ? 0 : PRE_NEW_DROP);
    }
    if (only_decides(c, SESSION_ESTABLISHED, true)) {
        pre |= PRE_ESTABLISHED_PASS;
    }
    if (only_decides(c, SESSION_REPLY, true)) {
        pre |= PRE_REPLY_PASS;
    }
    if (only_decides(c, SESSION_INVALID, false)) {
        pre |= PRE_INVALID_DROP;
    }
    return pre;
}

static enum port_counter
counter_for(const struct composer *c)
{
    return c->word & WIRE_OUTBOUND ? PORT_FRONTEND_OUT : PORT_FRONTEND_IN;
}

static void
compose_forward(const struct composer *c, struct odp_remote_fe *params)
{
    const struct remote_fe_member *backend;

    backend = compose_find_member(c, MEMBER_BACKEND);
    if (backend) {
        size_t start;

        params->op = ODP_REMOTE_FE_FORWARD;
        start = compose_start(c, params);
        compose_member(c, backend, COMPOSE_REAL);
        compose_end(c, start);
    }
}

/* Returns the parameters of a message that hands the packet back. */
static struct odp_remote_fe
message_params(const struct composer *c, enum wire_kind kind, uint8_t data,
               const struct evaluation *e)
{
    struct odp_remote_fe params = {
        .counter = counter_for(c),
        .word = wire_word(kind, data),
        .keep = WIRE_JOURNEY_MASK,
    };

    if (kind == WIRE_VERDICT && data & SESSION_LABEL) {
        params.context.mark = e->mark;
        put_32aligned_u128(&params.context.label, e->label);
    }
    return params;
}

/* Returns how many tunnels 'actions' send the packet into, or a large number
 * if they do anything else but change its headers. */
static int
count_tunnels(const struct nlattr *actions, size_t len)
{
    enum { OTHER = 2 };
    const struct nlattr *a;
    size_t left;
    int n = 0;

    NL_ATTR_FOR_EACH_UNSAFE (a, left, actions, len) {
        if (a->nla_type == OVS_ACTION_ATTR_TUNNEL_PUSH) {
            return n + 1;       /* The rest is the underlay's. */
        } else if (a->nla_type == OVS_ACTION_ATTR_REMOTE_FE) {
            n++;
        } else if (a->nla_type == OVS_ACTION_ATTR_CLONE) {
            n += count_tunnels(nl_attr_get(a), nl_attr_get_size(a));
        } else if ((a->nla_type != OVS_ACTION_ATTR_SET
                    && a->nla_type != OVS_ACTION_ATTR_SET_MASKED)
                   || nl_attr_type(nl_attr_get(a)) == OVS_KEY_ATTR_SKB_MARK) {
            return OTHER;
        }
    }
    return n;
}

/* Where a packet goes. */
struct destination {
    struct in6_addr chassis;    /* in6addr_any if there is no tunnel. */
    bool offloaded;             /* It goes by way of that port's frontends. */
};

static void
find_destination(const struct nlattr *actions, size_t len,
                 struct destination *d)
{
    const struct nlattr *a;
    size_t left;

    NL_ATTR_FOR_EACH_UNSAFE (a, left, actions, len) {
        struct odp_remote_fe_view view;

        if (a->nla_type == OVS_ACTION_ATTR_TUNNEL_PUSH) {
            const struct ovs_action_push_tnl *push = nl_attr_get(a);
            void *eth = CONST_CAST(uint32_t *, push->header);

            if (netdev_tnl_is_header_ipv6(eth)) {
                memcpy(&d->chassis, &netdev_tnl_ipv6_hdr(eth)->ip6_dst,
                       sizeof d->chassis);
            } else {
                d->chassis = in6_addr_mapped_ipv4(
                    get_16aligned_be32(&netdev_tnl_ip_hdr(eth)->ip_dst));
            }
            return;
        } else if (a->nla_type == OVS_ACTION_ATTR_CLONE) {
            find_destination(nl_attr_get(a), nl_attr_get_size(a), d);
            return;
        } else if (a->nla_type == OVS_ACTION_ATTR_REMOTE_FE
                   && odp_remote_fe_decode(a, &view)) {
            d->offloaded = true;
            find_destination(view.then.actions, view.then.len, d);
            return;
        }
    }
}

/* Takes the actions from offset 'start' back, and returns where they lead. */
static struct destination
pop_destination(const struct composer *c, size_t start)
{
    struct destination d = { .offloaded = false };

    find_destination(ofpbuf_at(c->odp, start, 0), c->odp->size - start, &d);
    nl_msg_reset_size(c->odp, start);
    return d;
}

static bool
is_backend_address(const struct composer *c, const struct in6_addr *address)
{
    for (size_t i = 0; i < c->rf.n_members; i++) {
        size_t start = c->odp->size;
        struct odp_member unused;
        struct destination d;

        compose_route(c, c->rf.members[i].port, &unused, COMPOSE_DRY);
        d = pop_destination(c, start);
        if (ipv6_addr_equals(&d.chassis, address)) {
            return true;
        }
    }
    return false;
}

/* Sends an outbound packet straight to its destination, if all that the rest
 * of the pipeline does is put it in a tunnel.  Anything else may depend on the
 * chassis (a meter, a local port, a provider network, ovn-controller) and is
 * left to the backend.  So is a packet for a chassis that this one is not
 * known to reach, which goes back as 'params' says. */
static bool
try_direct(const struct composer *c, struct odp_remote_fe params)
{
    const struct remote_fe_member *backend;
    struct ofpact_resubmit resubmit;
    size_t start = c->odp->size;
    struct destination d;
    int n_tunnels;

    c->masks->dl_dst.ea[0] |= 1;
    if (!c->rf.direct_table || !is_ip_any(c->flow)
        || eth_addr_is_multicast(c->flow->dl_dst)) {
        return false;
    }

    ofpact_init(&resubmit.ofpact, OFPACT_RESUBMIT, sizeof resubmit);
    resubmit.in_port = OFPP_IN_PORT;
    resubmit.table_id = c->rf.direct_table;
    c->ext->offload->used_liveness = false;
    compose_nested(c, &resubmit, sizeof resubmit, COMPOSE_DRY);
    n_tunnels = count_tunnels(ofpbuf_at(c->odp, start, 0),
                              c->odp->size - start);
    d = pop_destination(c, start);

    /* Only the port's own chassis has BFD sessions with its gateways. */
    if (n_tunnels != 1 || c->ext->offload->used_liveness) {
        return false;
    }

    /* The residue must reach a port of the backend, and no other. */
    if (!ipv6_addr_is_set(&d.chassis) || is_backend_address(c, &d.chassis)) {
        return false;
    }

    /* This chassis probes another port's frontends itself. */
    params.op = d.offloaded ? ODP_REMOTE_FE_COUNT : ODP_REMOTE_FE_DIRECT;
    params.seed = listener_key(&d.chassis);
    backend = compose_find_member(c, MEMBER_BACKEND);

    xlate_ext_report(c->ext, "allowed; forwarding from here:");
    start = compose_start(c, &params);
    if (backend && !d.offloaded) {
        compose_member(c, backend, COMPOSE_UNCOUNTED);
    }
    compose_then(c, &resubmit, sizeof resubmit, COMPOSE_REAL);
    compose_end(c, start);
    return true;
}

/* Returns what the backend has to do to the session. */
static uint8_t
request_for(const struct composer *c, const struct evaluation *e)
{
    bool found = e->result & SESSION_FOUND;

    /* Even a commit that changes nothing holds a fragment back until the whole
     * datagram has been allowed. */
    if (!e->committed || (found && !e->changed
                          && !(c->flow->nw_frag & FLOW_NW_FRAG_ANY))) {
        return 0;
    }
    return (SESSION_OPEN | (found ? 0 : SESSION_UPDATE)
            | (!e->marked ? 0
               : !session_mark_is_plain(e->mark, e->label)
                 || e->result & SESSION_LABELLED ? SESSION_LABEL
               : e->mark ? SESSION_BLOCK : SESSION_UNBLOCK));
}

static void
conclude(const struct composer *c, const struct evaluation *e)
{
    uint8_t request = request_for(c, e);
    uint8_t residue = 0;

    /* The backend redoes any other change that the ACL block makes, but this
     * one comes from the session. */
    if (e->passed) {
        c->flow->dl_dst = e->eth_dst;
    }

    if (!request && e->residue && c->word & WIRE_OUTBOUND) {
        residue = VERDICT_RESIDUE | e->residue;
        compose_set_residue(c, e->residue, e->mark, e->label);
    }

    struct odp_remote_fe params = message_params(
        c, WIRE_VERDICT, request | residue | (e->passed ? VERDICT_PASS : 0),
        e);

    if (!e->passed && !request) {
        xlate_ext_report(c->ext, "denied");
        compose_count(c, counter_for(c));
    } else if (request || !(c->word & WIRE_OUTBOUND)
               || !try_direct(c, params)) {
        xlate_ext_report(c->ext, "sending the verdict to the backend");
        compose_forward(c, &params);
    }
}

void
frontend_evaluate(struct composer *c)
{
    bool from_backend = compose_is_from_member(c);
    struct evaluation e = { .has_effects = false };

    compose_receive(c);

    enum wire_kind kind = wire_kind(c->word);
    struct rules_xlate *rules = NULL;

    if ((kind == WIRE_QUERY || kind == WIRE_STATE)
        && !c->ext->offload->evaluation) {
        rules = rules_xlate_start(c->ext, c->rf.id, c->word & WIRE_OUTBOUND);
        c->ext->offload->rules = rules;
    }
    xlate_ext_commit(c->ext);

    size_t start = c->odp->size;

    if (c->ext->offload->evaluation) {
        xlate_ext_report(c->ext, "already evaluating; dropping");
    } else if (kind == WIRE_PROBE) {
        compose_answer(c, ODP_F_FRONTEND,
                       (from_backend
                        ? NULL : compose_find_member(c, MEMBER_BACKEND)));
    } else if (kind == WIRE_STATE && from_backend) {
        c->masks->pkt_mark |= WIRE_DATA_MASK;
        if (wire_data(c->word) & SESSION_LABELLED) {
            c->masks->ct_mark = UINT32_MAX;
            c->masks->ct_label = OVS_U128_MAX;
        }
        if (wire_data(c->word) & RESIDUE_WAS_RELATED) {
            c->flow->ct_state = session_state_to_ct_state(SESSION_RELATED);
        }
        e = evaluate(c, wire_data(c->word), COMPOSE_REAL);
        if (wire_data(c->word) & STATE_AFTER_COMMIT) {
            compose_count(c, counter_for(c));
        } else {
            conclude(c, &e);
        }
    } else if (kind == WIRE_QUERY
               && (from_backend || !(c->word & (WIRE_OUTBOUND | WIRE_FLAG)))) {
        if (from_backend) {
            compose_receive_residue(c);
        }
        e = evaluate(c, SESSION_NEW, COMPOSE_REAL);
        if (e.tracked) {
            nl_msg_reset_size(c->odp, start);
            xlate_ext_report(c->ext, "sending a pre-action to the backend");

            struct odp_remote_fe params = message_params(
                c, WIRE_PRE_ACTION, pre_action(c, &e), &e);

            compose_forward(c, &params);
            e.has_effects = false;
        } else {
            conclude(c, &e);
        }
    } else {
        xlate_ext_report(c->ext, "not the sender's to say; dropping");
        compose_count(c, PORT_FORBIDDEN);
    }

    if (rules) {
        c->ext->offload->rules = NULL;
        rules_xlate_finish(rules);
    }

    /* What goes to ovn-controller takes all the registers along. */
    compose_receive_done(c, e.has_effects);
}

/* Marks the end of the ACLs.  A packet that gets here outside an evaluation is
 * a reject that ovn-controller made, which the backend sends on. */
void
frontend_verdict(struct composer *c)
{
    struct evaluation *e = c->ext->offload->evaluation;

    if (e) {
        e->passed = true;
        e->eth_dst = c->flow->dl_dst;
        e->residue = compose_residue(c);
    } else {
        struct odp_remote_fe params = {
            .word = (wire_word(WIRE_VERDICT, VERDICT_PASS | VERDICT_GENERATED)
                     | compose_journey(c)),
        };

        compose_forward(c, &params);
    }
}
