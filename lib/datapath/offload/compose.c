/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/compose.h"

#include "netdev.h"
#include "netlink.h"
#include "ofproto/ofproto-dpif-xlate-cache.h"
#include "openvswitch/ofp-actions.h"
#include "spillway/offload/protocol.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"
#include "spillway/slots/slots.h"

/* What translating an output to a member's tunnel found. */
struct route {
    bool usable;
    int max_size;
};

static void
clear_tunnel(struct flow *flow)
{
    const struct tun_table *tab = flow->tunnel.metadata.tab;

    memset(&flow->tunnel, 0, sizeof flow->tunnel);
    flow->tunnel.metadata.tab = tab;
}

/* Moves to 'dst' the entries of 'src' that keep a path resolved. */
static void
keep_path_entries(struct xlate_cache *dst, struct xlate_cache *src)
{
    struct ofpbuf entries = src->entries;
    struct xc_entry *entry;

    XC_ENTRY_FOR_EACH (entry, &entries) {
        if (entry->type == XC_TNL_NEIGH || entry->type == XC_NORMAL) {
            *xlate_cache_add_entry(dst, entry->type) = *entry;
        } else {
            xlate_cache_clear_entry(entry);
        }
    }
    ofpbuf_clear(&src->entries);
}

/* Translates 'ofpacts' as a list of their own, which changes nothing for the
 * actions after it. */
void
compose_nested(const struct composer *c, const void *ofpacts, size_t len,
               enum compose_mode mode)
{
    struct xlate_in *xin = c->ext->xin;

    if (mode == COMPOSE_REAL) {
        xlate_ext_nested(c->ext, ofpacts, len);
        return;
    }

    const struct dpif_flow_stats *stats = xin->resubmit_stats;
    bool side_effects = xin->allow_side_effects;
    struct xlate_cache *xcache = xin->xcache;
    struct ovs_list *trace = xin->trace;
    struct xlate_cache scratch;

    xlate_cache_init(&scratch);
    xin->resubmit_stats = NULL;
    xin->xcache = xcache ? &scratch : NULL;
    if (mode == COMPOSE_DRY) {
        xin->allow_side_effects = false;
        xin->trace = NULL;
    }

    xlate_ext_nested(c->ext, ofpacts, len);

    if (mode == COMPOSE_UNCOUNTED && xcache) {
        keep_path_entries(xcache, &scratch);
    }
    xlate_cache_uninit(&scratch);
    xin->resubmit_stats = stats;
    xin->allow_side_effects = side_effects;
    xin->xcache = xcache;
    xin->trace = trace;
}

/* Starts a datapath action.  Returns what compose_end() needs. */
size_t
compose_start(const struct composer *c, struct odp_remote_fe *params)
{
    size_t start;

    xlate_ext_commit(c->ext);
    params->id = c->rf.id;
    start = nl_msg_start_nested(c->odp, OVS_ACTION_ATTR_REMOTE_FE);
    nl_msg_put_unspec(c->odp, ODP_REMOTE_FE_ATTR_PARAMS, params,
                      sizeof *params);
    return start;
}

void
compose_end(const struct composer *c, size_t start)
{
    if (nl_attr_oversized(c->odp->size - start)) {
        xlate_ext_report(c->ext, "too many actions; dropping");
        nl_msg_cancel_nested(c->odp, start);
    } else {
        nl_msg_end_nested(c->odp, start);
    }
}

/* Called with the header that an output to a member is about to push. */
void
offload_xlate_tunnel(struct route *route, const struct netdev *underlay,
                     struct ovs_action_push_tnl *push)
{
    int mtu;

    /* Later ones belong to the underlay. */
    if (!route->usable && wire_claim_tunnel(push)) {
        route->usable = true;
        if (!netdev_get_mtu(underlay, &mtu)) {
            route->max_size = mtu + ETH_HEADER_LEN - push->header_len;
        }
    }
}

/* Appends the actions that send a message through tunnel 'port', or nothing if
 * that is not possible now.  Sets the size limit in 'member'. */
void
compose_route(const struct composer *c, ofp_port_t port,
              struct odp_member *member, enum compose_mode mode)
{
    struct offload_xlate_state *state = c->ext->offload;
    struct ofpact_output output;
    ofp_port_t in_port = c->flow->in_port.ofp_port;
    struct flow_tnl tunnel = c->flow->tunnel;
    uint32_t mark = c->flow->pkt_mark;
    struct route route = { false, 0 };
    size_t start = c->odp->size;

    /* Without OVN's option, and free to go back the way it came. */
    clear_tunnel(c->flow);
    c->flow->tunnel.tun_id = htonll(c->rf.id);
    c->flow->in_port.ofp_port = OFPP_NONE;

    /* A mark selects routes, and stock would have needed none here. */
    if (c->rf.flags & REMOTE_FE_F_BACKEND) {
        c->flow->pkt_mark = 0;
    }

    ofpact_init(&output.ofpact, OFPACT_OUTPUT, sizeof output);
    output.port = port;
    state->route = &route;
    compose_nested(c, &output, sizeof output, mode);
    state->route = NULL;

    c->flow->tunnel = tunnel;
    c->flow->pkt_mark = mark;
    c->flow->in_port.ofp_port = in_port;
    if (!route.usable) {
        nl_msg_reset_size(c->odp, start);
    }
    member->max_size = MIN(MAX(route.max_size, 0), UINT16_MAX);
}

void
compose_member(const struct composer *c, const struct remote_fe_member *m,
               enum compose_mode mode)
{
    size_t start = nl_msg_start_nested(c->odp, ODP_REMOTE_FE_ATTR_MEMBER);
    size_t ofs = c->odp->size;
    struct odp_member member = {
        .key = slots_member_key(m->name),
        .pin = m->pin,
        .role = m->role,
    };

    ofpbuf_put_zeros(c->odp, sizeof member);
    compose_route(c, m->port, &member, mode);
    memcpy(ofpbuf_at_assert(c->odp, ofs, sizeof member), &member,
           sizeof member);
    compose_end(c, start);
}

void
compose_then(const struct composer *c, const void *ofpacts, size_t len,
             enum compose_mode mode)
{
    size_t start = nl_msg_start_nested(c->odp, ODP_REMOTE_FE_ATTR_THEN);

    compose_nested(c, ofpacts, len, mode);
    compose_end(c, start);
}

/* Counts the packet and drops it. */
void
compose_count(const struct composer *c, enum port_counter counter)
{
    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_COUNT,
        .counter = counter,
    };

    compose_end(c, compose_start(c, &params));
}

/* Appends a "then" that sends a control message back where it came from. */
void
compose_reply(const struct composer *c)
{
    size_t start = nl_msg_start_nested(c->odp, ODP_REMOTE_FE_ATTR_THEN);
    struct odp_member unused;

    compose_route(c, c->flow->in_port.ofp_port, &unused, COMPOSE_REAL);
    compose_end(c, start);
}

void
compose_answer(const struct composer *c, uint32_t flags,
               const struct remote_fe_member *backend)
{
    bool standby = c->rf.flags & REMOTE_FE_F_STANDBY;
    struct odp_remote_fe params = {
        .op = ODP_REMOTE_FE_ANSWER,
        .counter = PORT_ANSWERS,
        .flags = flags,
        .word = wire_word(WIRE_ANSWER, standby ? LINK_BUSY : LINK_READY),
    };
    size_t start = compose_start(c, &params);

    if (backend) {
        compose_member(c, backend, COMPOSE_UNCOUNTED);
    }
    compose_reply(c);
    compose_end(c, start);
}

/* Takes a message's header out of the flow, and puts back what the sender took
 * from OVN's registers.  The datapath action clears the packet's own copy. */
void
compose_receive(struct composer *c)
{
    struct flow *base = c->ext->base_flow;
    struct flow *flow = c->flow;

    c->word = flow->pkt_mark;
    c->mark = flow->ct_mark;
    c->label = flow->ct_label;
    c->masks->pkt_mark |= WIRE_KIND_MASK | WIRE_OUTBOUND | WIRE_FLAG;
    flow->pkt_mark = base->pkt_mark = 0;
    flow_clear_conntrack(flow);
    flow_clear_conntrack(base);
    clear_tunnel(flow);

    if (c->word & WIRE_FLAG) {
        flow->regs[REMOTE_FE_FLAG_REG] |= 1u << REMOTE_FE_FLAG_BIT;
    }
    if (!(c->word & WIRE_OUTBOUND)) {
        flow->regs[REMOTE_FE_PEER_REG] = ((c->word & WIRE_PEER_MASK)
                                          >> WIRE_PEER_SHIFT);
    }

    /* To see whether any flow looks at the peer. */
    c->saved_peer_mask = c->masks->regs[REMOTE_FE_PEER_REG];
    c->masks->regs[REMOTE_FE_PEER_REG] = 0;
}

/* Makes the megaflow depend on the peer, but only if the outcome did. */
void
compose_receive_done(const struct composer *c, bool peer_matters)
{
    if (peer_matters || c->masks->regs[REMOTE_FE_PEER_REG]) {
        c->masks->pkt_mark |= WIRE_PEER_MASK;
    }
    c->masks->regs[REMOTE_FE_PEER_REG] |= c->saved_peer_mask;
}

/* Returns the flow's conntrack fields as a residue (see protocol.h). */
uint8_t
compose_residue(const struct composer *c)
{
    const struct flow *flow = c->flow;
    uint8_t ct_state = flow->ct_state & ~(CS_SRC_NAT | CS_DST_NAT);

    for (enum session_state s = SESSION_NEW; s <= SESSION_INVALID; s++) {
        if (ct_state == session_state_to_ct_state(s)) {
            return ((s + 1)
                    | (!session_mark_is_plain(flow->ct_mark, flow->ct_label)
                       ? RESIDUE_CONTEXT
                       : flow->ct_mark ? RESIDUE_BLOCKED : 0));
        }
    }
    return 0;
}

/* The reverse of compose_residue().  'mark' and 'label' are the context. */
void
compose_set_residue(const struct composer *c, uint8_t residue, uint32_t mark,
                    ovs_u128 label)
{
    uint8_t state = residue & RESIDUE_STATE_MASK;
    struct flow *flow = c->flow;

    if (state) {
        flow->ct_state = session_state_to_ct_state(state - 1);
        if (residue & RESIDUE_CONTEXT) {
            flow->ct_mark = mark;
            flow->ct_label = label;
        } else if (residue & RESIDUE_BLOCKED) {
            flow->ct_mark = SESSION_MARK_BLOCKED;
        }
    }
}

/* Sets the flow's conntrack fields from the residue that came in. */
void
compose_receive_residue(const struct composer *c)
{
    c->masks->pkt_mark |= WIRE_DATA_MASK;
    if (wire_data(c->word) & RESIDUE_CONTEXT) {
        c->masks->ct_mark = UINT32_MAX;
        c->masks->ct_label = OVS_U128_MAX;
    }
    compose_set_residue(c, wire_data(c->word), c->mark, c->label);
}

/* Returns the bits of the word that describe a packet which starts out.  The
 * flag means something only on the port's own chassis. */
uint32_t
compose_journey(const struct composer *c)
{
    uint32_t peer = c->flow->regs[REMOTE_FE_PEER_REG];
    bool flag = (c->rf.flags & REMOTE_FE_F_BACKEND
                 && (c->flow->regs[REMOTE_FE_FLAG_REG] >> REMOTE_FE_FLAG_BIT
                     & 1));

    return ((flag ? WIRE_FLAG : 0)
            | (c->rf.flags & REMOTE_FE_F_OUTBOUND
               ? WIRE_OUTBOUND : peer << WIRE_PEER_SHIFT & WIRE_PEER_MASK));
}

const struct remote_fe_member *
compose_find_member(const struct composer *c, enum remote_fe_role role)
{
    for (size_t i = 0; i < c->rf.n_members; i++) {
        if (c->rf.members[i].role == role) {
            return &c->rf.members[i];
        }
    }
    return NULL;
}

/* Returns true if the packet came through the tunnel of a member. */
bool
compose_is_from_member(const struct composer *c)
{
    for (size_t i = 0; i < c->rf.n_members; i++) {
        if (c->rf.members[i].port == c->flow->in_port.ofp_port) {
            return true;
        }
    }
    return false;
}
