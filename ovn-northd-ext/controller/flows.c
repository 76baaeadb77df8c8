/* SPDX-License-Identifier: Apache-2.0 */

/* Each logical pipeline has a block of ACL stages, from PRE_ACL to STATEFUL.
 * A backend sends the port's packets away at the start of the block, and takes
 * them through the pipeline again with FLAG_PASSED, which skips it.  A
 * frontend runs only the block, with the port's key in EVALUATING_FIELD. */

#include <config.h>
#include "spillway/controller/flows.h"

#include "controller/binding.h"
#include "controller/ct-zone.h"
#include "controller/lflow.h"
#include "controller/local_data.h"
#include "controller/ofctrl.h"
#include "controller/physical.h"
#include "northd/northd.h"
#include "openvswitch/match.h"
#include "openvswitch/ofp-actions.h"
#include "ovn/logical-fields.h"
#include "sha1.h"
#include "spillway/controller/plan.h"
#include "spillway/offload/protocol.h"
#include "spillway/wire/wire.h"

/* Far above OVN's own tables and flags. */
#define TABLE_DIRECT 200        /* A frontend forwards an allowed packet. */
#define TABLE_DECLARATIONS 201  /* No packet goes here. */

#define FLAG_PASSED 30
#define FLAG_STOCK_OUTPUT 31

BUILD_ASSERT_DECL(MFF_REG0 + REMOTE_FE_PEER_REG == MFF_LOG_INPORT);
BUILD_ASSERT_DECL(MFF_REG0 + REMOTE_FE_FLAG_REG == MFF_LOG_FLAGS);
BUILD_ASSERT_DECL(REMOTE_FE_FLAG_BIT == MLF_FROM_CTRL_BIT);

/* Above OVN's flows for tunnels, in table 0. */
#define PRIO_MESSAGE 200

/* Above OVN's flow for a remote port, and below its exceptions. */
#define PRIO_SEND 105

enum direction { INBOUND, OUTBOUND };

/* One port's flows in the making. */
struct builder {
    const char *name;
    const struct port_plan *plan;
    const struct physical_ctx *ctx;
    struct ovn_desired_flow_table *table;
    struct uuid uuid;
    uint16_t zone;

    struct match match;
    struct ofpbuf ofpacts;
};

static uint8_t
table_of(enum ovn_stage stage)
{
    return (ovn_stage_get_table(stage)
            + (ovn_stage_get_pipeline(stage) == P_IN
               ? OFTABLE_LOG_INGRESS_PIPELINE : OFTABLE_LOG_EGRESS_PIPELINE));
}

static enum mf_field_id
port_field(enum direction direction)
{
    return direction == OUTBOUND ? MFF_LOG_INPORT : MFF_LOG_OUTPORT;
}

static void
match_port(struct builder *b, enum direction direction)
{
    match_set_metadata(&b->match, htonll(b->plan->dp_key));
    match_set_reg(&b->match, port_field(direction) - MFF_REG0,
                  b->plan->port_key);
}

static void
match_flag(struct builder *b, int flag, bool value)
{
    match_set_reg_masked(&b->match, MFF_LOG_FLAGS - MFF_REG0,
                         (uint32_t) value << flag, 1u << flag);
}

static void
match_message(struct builder *b, uint32_t word, uint32_t mask)
{
    match_set_tun_id(&b->match, wire_tun_id(b->plan->id));
    match_set_pkt_mark_masked(&b->match, word, mask);
}

static void
load_port(struct builder *b, enum direction direction)
{
    physical_put_load(b->plan->dp_key, MFF_LOG_DATAPATH, 0, 64, &b->ofpacts);
    physical_put_load(b->plan->port_key, port_field(direction), 0, 32,
                      &b->ofpacts);
}

static void
load_flag(struct builder *b, int flag, bool value)
{
    physical_put_load(value, MFF_LOG_FLAGS, flag, 1, &b->ofpacts);
}

static void
load_in_port(struct builder *b, ofp_port_t port)
{
    physical_put_load(ofp_to_u16(port), MFF_IN_PORT, 0, 16, &b->ofpacts);
}

#define FRONTENDS (1u << MEMBER_FRONTEND | 1u << MEMBER_PINNED \
                   | 1u << MEMBER_RETIRED)
#define BACKEND (1u << MEMBER_BACKEND)
#define ALIASES (1u << MEMBER_ALIAS)

/* Appends a remote_fe action with the members whose role is in the bitmap
 * 'roles'.  Returns how many there are. */
static size_t
put_remote_fe(struct builder *b, enum remote_fe_op op, uint8_t flags,
              unsigned int roles)
{
    const struct port_plan *plan = b->plan;
    struct remote_fe rf = {
        .op = op,
        .flags = flags,
        .id = plan->id,
        .name = op == REMOTE_FE_DECLARE ? b->name : NULL,
        .epoch = op == REMOTE_FE_DECLARE ? plan->epoch : 0,
        .seed = roles & FRONTENDS ? plan->seed : 0,
        .zone = (op == REMOTE_FE_TRACK || op == REMOTE_FE_RESUME
                 || op == REMOTE_FE_DECLARE ? b->zone : 0),
        .direct_table = (op == REMOTE_FE_EVALUATE && plan->direct
                         ? TABLE_DIRECT : 0),
    };
    size_t n_aliases = 0;
    bool wanted = false;

    /* Aliases follow their member. */
    for (size_t i = 0; i < plan->n_members; i++) {
        const struct remote_fe_member *member = &plan->members[i];
        bool alias = member->role == MEMBER_ALIAS;

        if (!alias) {
            wanted = roles & 1u << member->role && member->port != OFPP_NONE;
        }
        if (wanted && (!alias || (roles & ALIASES
                                  && ++n_aliases <= REMOTE_FE_MAX_ALIASES))) {
            rf.members[rf.n_members++] = *member;
        }
    }
    remote_fe_put(&b->ofpacts, &rf);
    return rf.n_members;
}

static void
reset(struct builder *b)
{
    match_init_catchall(&b->match);
    ofpbuf_clear(&b->ofpacts);
}

static void
add_flow(struct builder *b, uint8_t table, uint16_t priority)
{
    ofctrl_add_flow(b->table, table, priority, b->uuid.parts[0], &b->match,
                    &b->ofpacts, &b->uuid);
    reset(b);
}

/* Makes a packet that has passed go from stage 'from' to 'to'. */
static void
add_skip(struct builder *b, enum direction direction, enum ovn_stage from,
         enum ovn_stage to, bool last)
{
    match_port(b, direction);
    match_flag(b, FLAG_PASSED, true);

    /* It has not passed the ACLs of the next port. */
    if (last) {
        load_flag(b, FLAG_PASSED, false);
    }
    put_resubmit(table_of(to), &b->ofpacts);
    add_flow(b, table_of(from), UINT16_MAX);
}

/* QoS lies within the block, and is not skipped. */
static void
add_outbound_skips(struct builder *b)
{
    add_skip(b, OUTBOUND, S_SWITCH_IN_PRE_ACL, S_SWITCH_IN_QOS, false);
    add_skip(b, OUTBOUND, S_SWITCH_IN_LB_AFF_CHECK, S_SWITCH_IN_ARP_ND_RSP,
             true);
}

static void
match_guard(struct builder *b, enum direction direction)
{
    match_port(b, direction);
    match_flag(b, FLAG_PASSED, false);

    /* Metadata does not travel, so packets that have any stay here.  The other
     * registers are not yet in use. */
    if (b->plan->reads_metadata) {
        match_set_reg(&b->match, 0, 0);
        match_set_reg(&b->match, MFF_LOG_FLAGS - MFF_REG0, 0);
        match_set_pkt_mark(&b->match, 0);
    }
}

static void
add_guard(struct builder *b, enum direction direction, enum ovn_stage stage)
{
    match_guard(b, direction);
    if (direction == INBOUND) {
        put_remote_fe(b, REMOTE_FE_SEND, REMOTE_FE_F_BACKEND, FRONTENDS);
    } else if (b->plan->stateless) {
        /* Only the ACLs know which packets the session may see. */
        put_remote_fe(b, REMOTE_FE_SEND,
                      REMOTE_FE_F_BACKEND | REMOTE_FE_F_OUTBOUND, FRONTENDS);
    } else {
        put_remote_fe(b, REMOTE_FE_TRACK, REMOTE_FE_F_BACKEND, FRONTENDS);
    }
    add_flow(b, table_of(stage), UINT16_MAX);

    /* An ovs-vswitchd that was downgraded refuses that flow, but takes the
     * rest of the bundle. */
    match_guard(b, direction);
    add_flow(b, table_of(stage), UINT16_MAX - 1);
}

static uint8_t
standby_flag(const struct builder *b)
{
    return b->plan->standby ? REMOTE_FE_F_STANDBY : 0;
}

/* Starts a flow for messages from frontends.  Those that are 'generated' are
 * rejects, which join the pipeline where OVN's reject action says. */
static void
start_resume(struct builder *b, enum direction direction, bool generated)
{
    uint32_t word = direction == OUTBOUND ? WIRE_OUTBOUND : 0;
    uint32_t mask = WIRE_OUTBOUND;

    if (generated) {
        word |= (wire_word(WIRE_VERDICT, VERDICT_GENERATED)
                 & ~WIRE_VERSION_MASK);
        mask |= WIRE_KIND_MASK | VERDICT_GENERATED << WIRE_DATA_SHIFT;
    }
    match_message(b, word, mask);
    put_remote_fe(b, REMOTE_FE_RESUME, standby_flag(b), FRONTENDS | ALIASES);
}

static void
add_backend_flows(struct builder *b)
{
    const struct port_plan *plan = b->plan;
    ofp_port_t vif = local_binding_get_lport_ofport(b->ctx->local_bindings,
                                                    plan->vif);

    start_resume(b, INBOUND, false);
    load_port(b, INBOUND);
    load_flag(b, FLAG_PASSED, true);
    put_resubmit(OFTABLE_LOG_EGRESS_PIPELINE, &b->ofpacts);
    add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE);
    add_skip(b, INBOUND, S_SWITCH_OUT_PRE_ACL, S_SWITCH_OUT_QOS, true);

    start_resume(b, INBOUND, true);
    load_port(b, INBOUND);
    put_resubmit(table_of(S_SWITCH_OUT_QOS), &b->ofpacts);
    add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE + 1);

    if (vif) {
        /* As if the VM had just sent it. */
        start_resume(b, OUTBOUND, false);
        load_in_port(b, vif);
        if (plan->vlan) {
            ofpact_put_push_vlan(&b->ofpacts, NULL, plan->vlan);
        }
        load_flag(b, FLAG_PASSED, true);
        put_resubmit(OFTABLE_PHY_TO_LOG, &b->ofpacts);
        add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE);
        add_outbound_skips(b);

        start_resume(b, OUTBOUND, true);
        load_in_port(b, OFPP_NONE);
        load_port(b, OUTBOUND);
        physical_put_load(b->zone, MFF_LOG_CT_ZONE, 0, 16, &b->ofpacts);
        put_resubmit(table_of(S_SWITCH_IN_L2_LKUP), &b->ofpacts);
        add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE + 1);
    }

    if (!plan->standby) {
        add_guard(b, OUTBOUND, S_SWITCH_IN_PRE_ACL);
        add_guard(b, INBOUND, S_SWITCH_OUT_PRE_ACL);
    }

    /* A stale datapath flow can still recirculate a packet past those, to
     * where its ACLs no longer are. */
    if (plan->drops_rules) {
        add_guard(b, OUTBOUND, S_SWITCH_IN_ACL_EVAL);
        add_guard(b, OUTBOUND, S_SWITCH_IN_ACL_AFTER_LB_EVAL);
        add_guard(b, INBOUND, S_SWITCH_OUT_ACL_EVAL);
    }
}

static void
add_evaluate(struct builder *b, enum direction direction, enum ovn_stage stage)
{
    match_message(b, direction == OUTBOUND ? WIRE_OUTBOUND : 0, WIRE_OUTBOUND);
    load_port(b, direction);
    put_remote_fe(b, REMOTE_FE_EVALUATE, standby_flag(b), BACKEND | ALIASES);
    physical_put_load(b->plan->port_key, EVALUATING_FIELD, EVALUATING_OFS,
                      EVALUATING_BITS, &b->ofpacts);
    put_resubmit(table_of(stage), &b->ofpacts);
    add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE);
}

static void
add_verdict(struct builder *b, enum direction direction, enum ovn_stage stage)
{
    match_port(b, direction);
    match_set_reg_masked(&b->match, EVALUATING_FIELD - MFF_REG0,
                         b->plan->port_key << EVALUATING_OFS,
                         UINT32_MAX << EVALUATING_OFS);
    put_remote_fe(b, REMOTE_FE_VERDICT,
                  direction == OUTBOUND ? REMOTE_FE_F_OUTBOUND : 0, BACKEND);
    add_flow(b, table_of(stage), UINT16_MAX);
}

static void
add_frontend_flows(struct builder *b)
{
    add_evaluate(b, INBOUND, S_SWITCH_OUT_PRE_ACL);
    add_verdict(b, INBOUND, S_SWITCH_OUT_CHECK_PORT_SEC);

    add_evaluate(b, OUTBOUND, S_SWITCH_IN_PRE_ACL);
    add_verdict(b, OUTBOUND, S_SWITCH_IN_ARP_ND_RSP);

    /* Where the reject for an inbound packet joins. */
    add_verdict(b, OUTBOUND, S_SWITCH_IN_L2_LKUP);

    match_port(b, OUTBOUND);
    load_in_port(b, OFPP_NONE);
    load_flag(b, FLAG_PASSED, true);
    put_resubmit(OFTABLE_LOG_INGRESS_PIPELINE, &b->ofpacts);
    add_flow(b, TABLE_DIRECT, 100);
    add_outbound_skips(b);
}

/* With no frontend ready, the packet takes OVN's own flow to the backend. */
static bool
add_sender_flow(struct builder *b)
{
    if (!put_remote_fe(b, REMOTE_FE_SEND, 0, FRONTENDS)) {
        reset(b);
        return false;
    }

    match_port(b, INBOUND);
    match_flag(b, FLAG_STOCK_OUTPUT, false);
    load_flag(b, FLAG_STOCK_OUTPUT, true);
    put_resubmit(OFTABLE_REMOTE_OUTPUT, &b->ofpacts);
    add_flow(b, OFTABLE_REMOTE_OUTPUT, PRIO_SEND);
    return true;
}

static void
add_heir_flow(struct builder *b)
{
    match_message(b, WIRE_SYNC << WIRE_KIND_SHIFT, WIRE_KIND_MASK);
    put_remote_fe(b, REMOTE_FE_IMPORT, 0, BACKEND | ALIASES);
    add_flow(b, OFTABLE_PHY_TO_LOG, PRIO_MESSAGE + 1);
}

static void
add_flows(struct builder *b)
{
    const struct local_datapath *ld;
    uint8_t wanted = b->plan->roles;
    uint8_t roles = 0;

    ld = get_local_datapath(b->ctx->local_datapaths, b->plan->dp_key);
    if (wanted & (REMOTE_FE_F_BACKEND | REMOTE_FE_F_HEIR)) {
        b->zone = ct_zone_find_zone(b->ctx->ct_zones, b->name);
    }

    if (wanted & REMOTE_FE_F_BACKEND) {
        add_backend_flows(b);
        roles |= REMOTE_FE_F_BACKEND;
    }
    if (wanted & REMOTE_FE_F_FRONTEND && b->plan->has_rules && ld) {
        add_frontend_flows(b);
        roles |= REMOTE_FE_F_FRONTEND;
    }
    if (wanted & REMOTE_FE_F_HEIR && b->zone) {
        add_heir_flow(b);
        roles |= REMOTE_FE_F_HEIR;
    }

    /* On a provider network, senders use no tunnel. */
    if (wanted & REMOTE_FE_F_SENDER && ld
        && (!ld->localnet_port || b->ctx->always_tunnel)
        && add_sender_flow(b)) {
        roles |= REMOTE_FE_F_SENDER;
    }

    if (roles) {
        match_set_tun_id(&b->match, wire_tun_id(b->plan->id));
        put_remote_fe(b, REMOTE_FE_DECLARE, roles | standby_flag(b),
                      ~ALIASES);
        add_flow(b, TABLE_DECLARATIONS, 100);
    }
}

/* The flows outlive the rows that they come from, so their owner's UUID is
 * made from the port's name. */
static struct uuid
owner_of(const char *logical_port)
{
    uint8_t digest[SHA1_DIGEST_SIZE];
    struct uuid uuid;

    sha1_bytes(logical_port, strlen(logical_port), digest);
    memcpy(&uuid, digest, sizeof uuid);
    return uuid;
}

static void
replace_flows(const char *logical_port, const struct physical_ctx *ctx,
              struct ovn_desired_flow_table *table)
{
    struct builder b = {
        .name = logical_port,
        .plan = offload_plan_find(logical_port),
        .ctx = ctx,
        .table = table,
        .uuid = owner_of(logical_port),
    };

    ofctrl_remove_flows(table, &b.uuid);
    if (b.plan && b.plan->port_key) {
        ofpbuf_init(&b.ofpacts, 0);
        reset(&b);
        add_flows(&b);
        ofpbuf_uninit(&b.ofpacts);
    }
}

void
offload_flows_run(const struct physical_ctx *ctx,
                  struct ovn_desired_flow_table *table)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        replace_flows(node->name, ctx, table);
    }
}

void
offload_flows_handle_changes(const struct physical_ctx *ctx,
                             struct ovn_desired_flow_table *table)
{
    const char *name;

    SSET_FOR_EACH (name, &offload_plan.changed) {
        replace_flows(name, ctx, table);
    }
}

/* Follows a change in a port's binding, interface or zone. */
void
offload_flows_update_port(const char *logical_port,
                          const struct physical_ctx *ctx,
                          struct ovn_desired_flow_table *table)
{
    if (offload_plan_find(logical_port)) {
        replace_flows(logical_port, ctx, table);
    }
}
