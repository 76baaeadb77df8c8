/* SPDX-License-Identifier: Apache-2.0 */

/* The engine node that turns offload policies into southbound rows.  This file
 * works out which ports a change concerns.  No other node reads ours, or the
 * tables that it writes, so an offload never makes one recompute. */

#include <config.h>

#include "spillway/northd/en-offload.h"

#include "hmapx.h"
#include "lib/inc-proc-eng.h"
#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "northd/en-port-group.h"
#include "northd/northd.h"
#include "openvswitch/poll-loop.h"
#include "spillway/northd/epoch.h"
#include "spillway/northd/port.h"
#include "spillway/northd/provider.h"
#include "timeval.h"

struct ed_type_offload {
    struct offload_ports ports;
    struct offload_epoch epoch;
    bool handled;               /* Has this engine run been dealt with? */
};

static void *en_offload_init(struct engine_node *, struct engine_arg *);
static void en_offload_run(struct engine_node *, void *);
static void en_offload_clear_tracked_data(void *);
static void en_offload_cleanup(void *);
static void en_offload_waker_run(struct engine_node *, void *);

static ENGINE_NODE_WITH_CLEAR_TRACK_DATA(offload, "offload");

/* An input that changes when a port's timer is due or there is a barrier.  The
 * IDL does not track the insertion of a row that is empty, as barriers are. */
static struct engine_node en_offload_waker = {
    .name = "offload_waker",
    .run = en_offload_waker_run,
};

/* The IDL reports a change to a row as a change to all that refer to it, so
 * pools and switch ports need no nodes: their policies stand for them. */
ENGINE_FUNC_NB(offload_policy);
ENGINE_FUNC_NB(offload_status);
ENGINE_FUNC_NB(chassis_drain);
ENGINE_FUNC_NB(nat);
ENGINE_FUNC_SB(offload);
ENGINE_FUNC_SB(offload_ack);

static ENGINE_NODE_NB(offload_policy, "offload_policy");
static ENGINE_NODE_NB(offload_status, "offload_status");
static ENGINE_NODE_NB(chassis_drain, "chassis_drain");
static ENGINE_NODE_NB(nat, "nat");
static ENGINE_NODE_SB(offload, "offload");
static ENGINE_NODE_SB(offload_ack, "offload_ack");

static bool
input_changed(struct engine_node *node, const char *name)
{
    return engine_node_changed(engine_get_input(name, node));
}

static void
note_policy(struct offload_ports *ports,
            const struct nbrec_offload_policy *policy)
{
    if (policy->port) {
        offload_ports_policy_changed(ports, policy->port);
    } else {
        nbrec_offload_policy_delete(policy);
    }
}

static void
note_ack(struct offload_ports *ports, const struct sbrec_offload_ack *ack)
{
    const struct sbrec_offload *offload
        = offload_find_by_key(&ports->tables, ack->tunnel_key);

    if (offload) {
        offload_ports_one_changed(ports, offload->logical_port);
    } else if (!sbrec_offload_ack_is_deleted(ack)) {
        sbrec_offload_ack_delete(ack);
    }
}

static void
note_everything(struct offload_ports *ports)
{
    const struct nbrec_offload_policy *policy;
    NBREC_OFFLOAD_POLICY_FOR_EACH_SAFE (policy, ports->tables.nb) {
        note_policy(ports, policy);
    }

    const struct nbrec_offload_status *status;
    NBREC_OFFLOAD_STATUS_FOR_EACH (status, ports->tables.nb) {
        offload_ports_one_changed(ports, status->logical_port);
    }

    const struct sbrec_offload_ack *ack;
    SBREC_OFFLOAD_ACK_FOR_EACH_SAFE (ack, ports->tables.sb) {
        note_ack(ports, ack);
    }

    const struct sbrec_offload *offload;
    SBREC_OFFLOAD_FOR_EACH (offload, ports->tables.sb) {
        offload_ports_one_changed(ports, offload->logical_port);
    }

    offload_ports_all_changed(ports);
    offload_switches_forget(&ports->switches);
}

static void
note_offload_changes(struct offload_ports *ports)
{
    const struct nbrec_offload_policy *policy;
    NBREC_OFFLOAD_POLICY_FOR_EACH_TRACKED (policy, ports->tables.nb) {
        if (!nbrec_offload_policy_is_deleted(policy)) {
            note_policy(ports, policy);
        }
    }

    /* A status refers to its policy, so this also finds the port whose policy
     * was deleted or now points elsewhere. */
    const struct nbrec_offload_status *status;
    NBREC_OFFLOAD_STATUS_FOR_EACH_TRACKED (status, ports->tables.nb) {
        offload_ports_one_changed(ports, status->logical_port);
    }

    const struct sbrec_offload_ack *ack;
    SBREC_OFFLOAD_ACK_FOR_EACH_TRACKED (ack, ports->tables.sb) {
        note_ack(ports, ack);
    }

    const struct sbrec_offload *offload;
    SBREC_OFFLOAD_FOR_EACH_TRACKED (offload, ports->tables.sb) {
        offload_ports_one_changed(ports, offload->logical_port);
        if (!offload_find_by_key(&ports->tables, offload->tunnel_key)) {
            offload_delete_acks(&ports->tables, offload->tunnel_key);
        }
    }
}

static void
note_fleet_changes(struct engine_node *node, struct offload_ports *ports)
{
    const struct nbrec_nb_global *nb = nbrec_nb_global_first(ports->tables.nb);

    if (nb && (nbrec_nb_global_is_updated(nb, NBREC_NB_GLOBAL_COL_IPSEC)
               || nbrec_nb_global_is_updated(nb,
                                             NBREC_NB_GLOBAL_COL_OPTIONS))) {
        offload_ports_all_changed(ports);
        offload_switches_all_changed(&ports->switches);
    } else if (input_changed(node, "SB_chassis")
               || input_changed(node, "NB_chassis_drain")) {
        offload_ports_all_changed(ports);
    }

    const struct sbrec_port_binding *binding;
    SBREC_PORT_BINDING_FOR_EACH_TRACKED (binding, ports->tables.sb) {
        if (shash_find(&ports->ports, binding->logical_port)) {
            offload_ports_one_changed(ports, binding->logical_port);
        }
    }
}

static void
note_port_group_changes(const struct port_group_data *groups,
                        struct offload_ports *ports)
{
    const struct nbrec_port_group *group;

    NBREC_PORT_GROUP_FOR_EACH_TRACKED (group, ports->tables.nb) {
        if (groups->ls_port_groups_sets_changed) {
            offload_switches_all_changed(&ports->switches);
            return;
        }

        const struct port_group_ls_record *record
            = port_group_ls_table_find(&groups->port_groups_lses, group);
        if (record) {
            const struct hmapx_node *node;

            HMAPX_FOR_EACH (node, &record->switches) {
                const struct nbrec_logical_switch *ls = node->data;

                offload_switches_one_changed(&ports->switches,
                                             &ls->header_.uuid);
            }
        }
    }
}

static void
note_switch_changes(struct engine_node *node, struct offload_ports *ports)
{
    struct offload_switches *switches = &ports->switches;

    const struct nbrec_acl *acl;
    NBREC_ACL_FOR_EACH_TRACKED (acl, ports->tables.nb) {
        offload_switches_acl_changed(switches, acl);
    }

    const struct nbrec_nat *nat;
    NBREC_NAT_FOR_EACH_TRACKED (nat, ports->tables.nb) {
        if (nat->logical_port
            || nbrec_nat_is_updated(nat, NBREC_NAT_COL_LOGICAL_PORT)) {
            offload_switches_nat_changed(switches);
        }
    }

    const struct nbrec_logical_switch *ls;
    NBREC_LOGICAL_SWITCH_FOR_EACH_TRACKED (ls, ports->tables.nb) {
        offload_switches_one_changed(switches, &ls->header_.uuid);
    }

    if ((switches->lbs_from_routers
         && input_changed(node, "NB_logical_router"))
        || offload_provider_paths_changed(ports->tables.nb)) {
        offload_switches_all_changed(switches);
    }
    note_port_group_changes(engine_get_input_data("port_group", node), ports);
}

static void
plan_ports(struct engine_node *node, struct offload_ports *ports)
{
    const struct engine_context *context = engine_get_context();
    const struct northd_data *northd = engine_get_input_data("northd", node);
    const struct port_group_data *groups
        = engine_get_input_data("port_group", node);

    /* The "global_config" node has made sure that there is one. */
    const struct nbrec_nb_global *nb = nbrec_nb_global_first(ports->tables.nb);
    const struct smap *options = &nb->options;

    ports->switches.datapaths = &northd->ls_datapaths.datapaths;
    ports->switches.port_groups = &groups->ls_port_groups;
    ports->switches.nb = ports->tables.nb;
    ports->switches.binding_by_name = engine_ovsdb_node_get_index(
        engine_get_input("SB_port_binding", node),
        "sbrec_port_binding_by_name");
    ports->switches.lbs_from_routers
        = smap_get_bool(options, "install_ls_lb_from_router", false);

    /* ovn-northd runs the engine only when it has both transactions, and
     * forces a recompute after either fails. */
    struct offload_run run = {
        .nb_txn = context->ovnnb_idl_txn,
        .sb_txn = context->ovnsb_idl_txn,
        .ls_ports = &northd->ls_ports,
        .fleet = {
            .chassis_by_name = engine_ovsdb_node_get_index(
                engine_get_input("SB_chassis", node), "sbrec_chassis_by_name"),
            .drain_by_name = ports->tables.drain_by_name,
            .load = &ports->load,
            .ipsec = nb->ipsec,
            .sb_has_tables = sbrec_server_has_offload_table(ports->tables.sb),
        },
        .timers = {
            .ready = smap_get_uint(options, "spillway-ready-ms", 2000),
            .stage = smap_get_uint(options, "spillway-stage-ms", 30000),
            .retry = smap_get_uint(options, "spillway-retry-ms", 5000),
            .down = smap_get_uint(options, "spillway-down-ms", 3000),
            .shun = smap_get_uint(options, "spillway-shun-ms", 60000),
            .retire = smap_get_uint(options, "spillway-retire-ms", 10000),
        },
        .now = time_msec(),
    };
    offload_ports_run(ports, &run);
}

static long long int
next_deadline(const struct ed_type_offload *data)
{
    long long int epoch = offload_epoch_next_deadline(&data->epoch);
    long long int ports = offload_ports_next_deadline(&data->ports);

    return MIN(epoch, ports);
}

static void
finish_run(struct engine_node *node, struct ed_type_offload *data)
{
    struct offload_ports *ports = &data->ports;

    if (!shash_is_empty(&ports->ports) || !sset_is_empty(&ports->dirty)) {
        plan_ports(node, ports);
    }
    offload_epoch_run(&data->epoch, engine_get_context()->ovnsb_idl_txn,
                      time_msec());
    poll_timer_wait_until(next_deadline(data));

    /* Every status is now as new as the barriers. */
    const struct nbrec_offload_barrier *barrier;
    NBREC_OFFLOAD_BARRIER_FOR_EACH_SAFE (barrier, ports->tables.nb) {
        nbrec_offload_barrier_delete(barrier);
    }
}

/* Handles every input.  A port must be planned once, with all the changes in
 * view, so the first call in an engine run does the work of the others. */
static bool
offload_change_handler(struct engine_node *node, void *data_)
{
    struct ed_type_offload *data = data_;

    if (!data->handled) {
        data->handled = true;
        if (!shash_is_empty(&data->ports.ports)) {
            note_fleet_changes(node, &data->ports);
            note_switch_changes(node, &data->ports);
            offload_epoch_note_changes(&data->epoch, data->ports.tables.nb);
        }
        note_offload_changes(&data->ports);
        finish_run(node, data);
    }
    return true;
}

static void
en_offload_run(struct engine_node *node, void *data_)
{
    struct ed_type_offload *data = data_;

    note_everything(&data->ports);
    data->epoch.behind = true;
    finish_run(node, data);
    engine_set_node_state(node, EN_UPDATED);
}

static void *
en_offload_init(struct engine_node *node OVS_UNUSED, struct engine_arg *arg)
{
    struct ed_type_offload *data = xzalloc(sizeof *data);

    offload_ports_init(&data->ports, arg->nb_idl, arg->sb_idl);
    return data;
}

static void
en_offload_clear_tracked_data(void *data_)
{
    struct ed_type_offload *data = data_;

    data->handled = false;
}

static void
en_offload_cleanup(void *data_)
{
    struct ed_type_offload *data = data_;

    offload_ports_destroy(&data->ports);
}

static void
en_offload_waker_run(struct engine_node *node, void *data OVS_UNUSED)
{
    const struct ed_type_offload *offload
        = engine_get_internal_data(&en_offload);
    long long int deadline = next_deadline(offload);

    if (deadline <= time_msec()
        || nbrec_offload_barrier_first(offload->ports.tables.nb)) {
        engine_set_node_state(node, EN_UPDATED);
    } else {
        poll_timer_wait_until(deadline);
        engine_set_node_state(node, EN_UNCHANGED);
    }
}

/* Returns the "offload" node, after giving it its own inputs and those of
 * ovn-northd's nodes in 'inputs', which ends with NULL. */
struct engine_node *
en_offload_connect(struct engine_node *const inputs[])
{
    struct engine_node *const own[] = {
        &en_nb_offload_policy, &en_nb_offload_status, &en_nb_chassis_drain,
        &en_nb_nat, &en_sb_offload, &en_sb_offload_ack, &en_offload_waker,
    };

    for (size_t i = 0; inputs[i]; i++) {
        engine_add_input(&en_offload, inputs[i], offload_change_handler);
    }
    for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
        engine_add_input(&en_offload, own[i], offload_change_handler);
    }
    return &en_offload;
}
