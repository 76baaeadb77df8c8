/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/offload.h"

#include "controller/lflow-cache.h"
#include "controller/local_data.h"
#include "controller/ofctrl-seqno.h"
#include "lib/inc-proc-eng.h"
#include "lib/ovn-sb-idl.h"
#include "openvswitch/poll-loop.h"
#include "spillway/controller/ack.h"
#include "spillway/controller/datapath.h"
#include "spillway/controller/plan.h"
#include "spillway/controller/subscription.h"

static struct ovsdb_idl_loop *sb_loop;
static struct ovsdb_idl *sb_idl;
static const struct hmap *(*get_tunnels)(void *non_vif_data);
static size_t seqno_type;

/* This iteration's. */
static const struct sbrec_chassis *this_chassis;
static bool monitors_settled;
static struct lflow_cache *lflow_cache;

/* Something outside the engine calls for a new plan. */
static bool stale;

/* The "offload_inputs" node stands for our tables and 'stale'. */

static void *
en_offload_inputs_init(struct engine_node *node OVS_UNUSED,
                       struct engine_arg *arg OVS_UNUSED)
{
    return NULL;
}

static void
en_offload_inputs_run(struct engine_node *node, void *data OVS_UNUSED)
{
    bool changed = (stale || sbrec_offload_track_get_first(sb_idl)
                    || sbrec_offload_epoch_track_get_first(sb_idl));

    engine_set_node_state(node, changed ? EN_UPDATED : EN_UNCHANGED);
}

static void
en_offload_inputs_cleanup(void *data OVS_UNUSED)
{
    offload_datapath_destroy();
}

/* The "offload" node's data is 'offload_plan'.  Its handlers never fail, since
 * a recompute has to wait for the southbound database and a backend that has
 * lost its frontends must not. */

static void *
en_offload_init(struct engine_node *node OVS_UNUSED,
                struct engine_arg *arg OVS_UNUSED)
{
    return NULL;
}

static bool
offload_replan_handler(struct engine_node *node, void *data OVS_UNUSED)
{
    const struct sbrec_offload_epoch *row = sbrec_offload_epoch_first(sb_idl);
    struct offload_plan_input input = {
        .epoch = row ? row->epoch : 0,
        .offloads = sbrec_offload_table_get(sb_idl),
        .port_binding_by_name = engine_ovsdb_node_get_index(
            engine_get_input("SB_port_binding", node), "name"),
        .chassis = this_chassis,
        .chassis_tunnels = get_tunnels(engine_get_input_data("non_vif_data",
                                                             node)),
        .monitors_settled = monitors_settled,
    };

    stale = false;
    offload_plan_update(&input);
    if (offload_plan.terms_changed) {
        lflow_cache_flush(lflow_cache);
    }
    if (!sset_is_empty(&offload_plan.changed)) {
        engine_set_node_state(node, EN_UPDATED);
    }
    return true;
}

static void
en_offload_run(struct engine_node *node, void *data)
{
    offload_replan_handler(node, data);

    /* A new OpenFlow connection forgets the barrier that was under way. */
    offload_plan.generation += !shash_is_empty(&offload_plan.ports);
    engine_set_node_state(node, EN_UPDATED);
}

static bool
offload_port_binding_handler(struct engine_node *node, void *data)
{
    const struct sbrec_port_binding *pb;

    if (!shash_is_empty(&offload_plan.ports)) {
        SBREC_PORT_BINDING_FOR_EACH_TRACKED (pb, sb_idl) {
            if (offload_plan_find(pb->logical_port)) {
                return offload_replan_handler(node, data);
            }
        }
    }
    return true;
}

static void
en_offload_clear_tracked_data(void *data OVS_UNUSED)
{
    offload_plan_clear_changes();
}

static void
en_offload_cleanup(void *data OVS_UNUSED)
{
    offload_plan_destroy();
    offload_subscription_destroy();
}

static ENGINE_NODE(offload_inputs, "offload_inputs");
static ENGINE_NODE_WITH_CLEAR_TRACK_DATA(offload, "offload");

/* Returns the node on which runtime_data and pflow_output are to depend.
 * 'tunnels' finds the chassis tunnels in the data of 'non_vif_data'. */
struct engine_node *
offload_engine_init(struct ovsdb_idl_loop *loop,
                    struct engine_node *port_binding,
                    struct engine_node *chassis,
                    struct engine_node *non_vif_data,
                    const struct hmap *(*tunnels)(void *))
{
    sb_loop = loop;
    sb_idl = loop->idl;
    get_tunnels = tunnels;

    engine_add_input(&en_offload, &en_offload_inputs, offload_replan_handler);
    engine_add_input(&en_offload, port_binding, offload_port_binding_handler);
    engine_add_input(&en_offload, chassis, offload_replan_handler);
    engine_add_input(&en_offload, non_vif_data, offload_replan_handler);

    seqno_type = ofctrl_seqno_add_type();
    return &en_offload;
}

static void
add_offload_clauses(struct ovsdb_idl_condition *cond, const char *me,
                    const struct hmap *local_datapaths)
{
    static const struct smap no_pins = SMAP_INITIALIZER(&no_pins);
    const struct local_datapath *ld;

    sbrec_offload_add_clause_backend(cond, OVSDB_F_EQ, me);
    sbrec_offload_add_clause_frontends(cond, OVSDB_F_INCLUDES, &me, 1);
    sbrec_offload_add_clause_retired(cond, OVSDB_F_INCLUDES, &me, 1);

    /* A condition cannot look for a map's value. */
    sbrec_offload_add_clause_pins(cond, OVSDB_F_NE, &no_pins);

    HMAP_FOR_EACH (ld, hmap_node, local_datapaths) {
        if (ld->is_switch) {
            sbrec_offload_add_clause_datapath(cond, OVSDB_F_EQ,
                                              &ld->datapath->header_.uuid);
        }
    }
}

static bool
needs_epoch(void)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;

        if (plan->roles & (REMOTE_FE_F_BACKEND | REMOTE_FE_F_FRONTEND)) {
            return true;
        }
    }
    return false;
}

/* Asks for the rows that concern this chassis.  Returns the sequence number
 * that the conditions will have once the server has sent them. */
unsigned int
offload_set_monitors(struct ovsdb_idl *idl,
                     const struct sbrec_chassis *chassis,
                     const struct hmap *local_datapaths, bool monitor_all)
{
    struct ovsdb_idl_condition offloads = OVSDB_IDL_CONDITION_INIT(&offloads);
    struct ovsdb_idl_condition acks = OVSDB_IDL_CONDITION_INIT(&acks);
    struct ovsdb_idl_condition epoch = OVSDB_IDL_CONDITION_INIT(&epoch);
    unsigned int seqno = 0;

    if (monitor_all || !chassis || !local_datapaths) {
        ovsdb_idl_condition_add_clause_true(&offloads);
        ovsdb_idl_condition_add_clause_true(&acks);
        ovsdb_idl_condition_add_clause_true(&epoch);
    } else {
        add_offload_clauses(&offloads, chassis->name, local_datapaths);
        sbrec_offload_ack_add_clause_chassis_name(&acks, OVSDB_F_EQ,
                                                  chassis->name);
        if (needs_epoch()) {
            ovsdb_idl_condition_add_clause_true(&epoch);
        }
    }

    if (sbrec_server_has_offload_table(idl)) {
        unsigned int acks_seqno = sbrec_offload_ack_set_condition(idl, &acks);
        unsigned int epoch_seqno = sbrec_offload_epoch_set_condition(idl,
                                                                     &epoch);

        seqno = sbrec_offload_set_condition(idl, &offloads);
        seqno = MAX(seqno, MAX(acks_seqno, epoch_seqno));
    }
    ovsdb_idl_condition_destroy(&offloads);
    ovsdb_idl_condition_destroy(&acks);
    ovsdb_idl_condition_destroy(&epoch);
    return seqno;
}

void
offload_read_ovs(const struct ovsrec_open_vswitch *cfg,
                 const struct ovsrec_bridge *br_int)
{
    stale |= offload_datapath_update(cfg, br_int);
}

static bool
awaits_rules(const struct port_plan *plan)
{
    return plan->roles & REMOTE_FE_F_FRONTEND && !plan->has_rules;
}

/* Losing the southbound database forces a recompute, and takes away the
 * transaction that a recompute needs, so the engine stops until it is back.  A
 * backend cannot wait that long, and gets one more transaction for each piece
 * of news.  Its commit fails, which is made up for on reconnection. */
static void
unblock_engine(void)
{
    if (stale && !ovsdb_idl_is_connected(sb_idl)) {
        sb_loop->skip_seqno = ovsdb_idl_get_seqno(sb_idl) - 1;
    }
}

/* The IDL counts its conditions as met when it loses the server, although the
 * rows come only with the next connection's first reply. */
static bool
is_up_to_date(void)
{
    static unsigned int last_offline_seqno;

    if (!ovsdb_idl_is_connected(sb_idl)) {
        last_offline_seqno = ovsdb_idl_get_seqno(sb_idl);
    }
    return ovsdb_idl_get_seqno(sb_idl) != last_offline_seqno;
}

void
offload_before_engine(const struct sbrec_chassis *chassis,
                      struct lflow_cache *cache, bool settled)
{
    struct shash_node *node;

    this_chassis = chassis;
    lflow_cache = cache;
    monitors_settled = is_up_to_date() && settled;
    if (monitors_settled) {
        offload_subscription_settled();
    }
    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;

        stale |= (awaits_rules(plan) && plan->rules_requested
                  && monitors_settled);
        if (plan->roles & REMOTE_FE_F_BACKEND) {
            unblock_engine();
        }
    }
}

/* Called when the engine has run to its end.  Returns true if the monitor
 * conditions have to be set again. */
bool
offload_after_engine(const struct shash *local_port_groups)
{
    static bool had_epoch;
    bool changed = had_epoch != needs_epoch();

    had_epoch ^= changed;
    return offload_subscription_update(sb_idl, local_port_groups) || changed;
}

/* Called when the engine has run to its end, and the monitor conditions cover
 * 'local_datapaths'. */
void
offload_before_put(const struct hmap *local_datapaths)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        struct port_plan *plan = node->data;

        if (awaits_rules(plan) && !plan->rules_requested
            && get_local_datapath(local_datapaths, plan->dp_key)) {
            plan->rules_requested = true;
            poll_immediate_wake();
        }
    }
    ofctrl_seqno_update_create(seqno_type, offload_plan.generation);
}

void
offload_after_put(struct ovsdb_idl_txn *txn)
{
    struct ofctrl_acked_seqnos *acked = ofctrl_acked_seqnos_get(seqno_type);

    /* A write that cannot be sent would block recomputes until it can. */
    if (txn && ovsdb_idl_is_connected(sb_idl)
        && sbrec_server_has_offload_ack_table(sb_idl)) {
        offload_ack_run(txn, this_chassis->name, acked->last_acked);
    }
    ofctrl_acked_seqnos_destroy(acked);
}
