/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/port.h"

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "lib/ovn-util.h"
#include "northd/northd.h"
#include "openvswitch/vlog.h"
#include "random.h"
#include "spillway/northd/tags.h"
#include "spillway/northd/terms.h"

VLOG_DEFINE_THIS_MODULE(offload);

/* Holds no pointer into a database, so it survives any change there. */
struct offload_port {
    char *name;
    struct uuid lsp_uuid;       /* Where its policy last pointed. */
    struct heap_node deadline;  /* Priority is LLONG_MAX less the time. */
    struct offload_switch *sw;  /* NULL if the port is on none. */
    struct sset counted;        /* The chassis whose load it adds to. */
    struct offload_history history;
};

/* A port's rows.  Any may be NULL. */
struct port_rows {
    const struct nbrec_offload_policy *policy;
    const struct nbrec_offload_status *status;
    const struct sbrec_port_binding *binding;
    const struct sbrec_offload *offload;
};

/* Makes 'port' add to the load of the chassis in 'placement' and no others,
 * or of none if that is NULL. */
static void
count_load(struct offload_ports *ports, struct offload_port *port,
           const struct offload_placement *placement)
{
    const char *name;

    SSET_FOR_EACH (name, &port->counted) {
        struct simap_node *node = simap_find(&ports->load, name);

        if (!--node->data) {
            simap_delete(&ports->load, node);
        }
    }
    sset_clear(&port->counted);

    if (placement) {
        sset_destroy(&port->counted);
        offload_placement_get_chassis(placement, &port->counted);
        SSET_FOR_EACH (name, &port->counted) {
            simap_increase(&ports->load, name, 1);
        }
    }
}

static struct offload_port *
get_port(struct offload_ports *ports, const char *name)
{
    struct offload_port *port = shash_find_data(&ports->ports, name);

    if (!port) {
        port = xzalloc(sizeof *port);
        port->name = shash_add(&ports->ports, name, port)->name;
        heap_insert(&ports->deadlines, &port->deadline, 0);
        sset_init(&port->counted);
        offload_history_init(&port->history);
    }
    return port;
}

static void
remove_port(struct offload_ports *ports, struct offload_port *port)
{
    count_load(ports, port, NULL);
    offload_switch_detach(&ports->switches, port->sw, port->name);
    heap_remove(&ports->deadlines, &port->deadline);
    sset_destroy(&port->counted);
    offload_history_destroy(&port->history);
    shash_find_and_delete(&ports->ports, port->name);
    free(port);
}

static void
read_row(const struct sbrec_offload *offload, struct offload_row *row)
{
    offload_row_init(row);
    if (offload) {
        row->seq_num = offload->seq_num;
        row->backend = offload->backend;
        offload_state_from_string(offload->stage, &row->stage);
        sset_add_array(&row->placement.frontends, offload->frontends,
                       offload->n_frontends);
        smap_destroy(&row->placement.pins);
        smap_clone(&row->placement.pins, &offload->pins);
        sset_add_array(&row->retired, offload->retired, offload->n_retired);
    }
}

static void
read_ack(const struct offload_tables *tables,
         const struct sbrec_offload *offload, struct offload_ack *ack)
{
    const struct sbrec_offload_ack *row
        = (offload ? offload_find_ack(tables, offload->tunnel_key,
                                      offload->backend)
           : NULL);

    ack->seq_num = row ? row->seq_num : 0;
    sset_init(&ack->ready);
    sset_init(&ack->stale);
    sset_init(&ack->down);
    if (row) {
        sset_add_array(&ack->ready, row->ready, row->n_ready);
        sset_add_array(&ack->stale, row->stale, row->n_stale);
        sset_add_array(&ack->down, row->down, row->n_down);
    }
}

static int64_t
choose_tunnel_key(const struct offload_tables *tables)
{
    int64_t key;

    do {
        key = 1 + random_range(OFFLOAD_MAX_TUNNEL_KEY);
    } while (offload_find_by_key(tables, key)
             || offload_find_ack(tables, key, NULL));
    return key;
}

static void
delete_offload(const struct offload_tables *tables,
               const struct sbrec_offload *offload)
{
    if (offload) {
        offload_delete_acks(tables, offload->tunnel_key);
        sbrec_offload_delete(offload);
    }
}

static void
write_large_groups(const struct offload_ports *ports,
                   const struct offload_port *port,
                   const struct sbrec_offload *offload)
{
    struct sset groups = SSET_INITIALIZER(&groups);
    const char **names;

    if (port->sw) {
        offload_switch_tag(&ports->switches, port->sw, port->name,
                           offload->n_large_groups, &groups);
    }
    names = sset_array(&groups);
    sbrec_offload_set_large_groups(offload, names, sset_count(&groups));
    free(names);
    sset_destroy(&groups);
}

/* Returns true if a setting that needs no stages changed. */
static bool
write_offload(const struct offload_ports *ports, const struct offload_run *run,
              const struct offload_port *port, const struct port_rows *rows,
              const struct offload_row *row, const struct offload_terms *terms)
{
    const struct sbrec_offload *offload = rows->offload;

    if (!row->seq_num) {
        delete_offload(&ports->tables, offload);
        return false;
    } else if (!offload) {
        int64_t key = choose_tunnel_key(&ports->tables);

        offload = sbrec_offload_insert(run->sb_txn);
        sbrec_offload_set_logical_port(offload, port->name);
        sbrec_offload_set_tunnel_key(offload, key);
    }

    const char **frontends = sset_array(&row->placement.frontends);
    const char **retired = sset_array(&row->retired);
    sbrec_offload_set_seq_num(offload, row->seq_num);
    sbrec_offload_set_stage(offload, offload_state_to_string(row->stage));
    sbrec_offload_set_backend(offload, row->backend);
    sbrec_offload_set_frontends(offload, frontends,
                                sset_count(&row->placement.frontends));
    sbrec_offload_set_pins(offload, &row->placement.pins);
    sbrec_offload_set_retired(offload, retired, sset_count(&row->retired));
    free(frontends);
    free(retired);

    if (rows->binding) {
        sbrec_offload_set_datapath(offload, rows->binding->datapath);
    }
    write_large_groups(ports, port, offload);
    if (!port->sw) {
        return false;
    }

    /* Frontends serve a port for a while after its policy has gone. */
    int64_t seed = rows->policy ? rows->policy->seed : offload->seed;
    bool direct = offload_switch_is_direct(port->sw, port->name);
    bool stateless = offload_switch_is_stateless(port->sw, port->name);
    bool changed = (offload->direct != direct
                    || offload->stateless != stateless
                    || offload->reads_metadata != terms->reads_metadata
                    || !smap_equal(&offload->terms, &terms->values)
                    || offload->seed != seed);
    sbrec_offload_set_reads_metadata(offload, terms->reads_metadata);
    sbrec_offload_set_terms(offload, &terms->values);
    sbrec_offload_set_direct(offload, direct);
    sbrec_offload_set_stateless(offload, stateless);
    sbrec_offload_set_seed(offload, seed);
    return changed;
}

static void
write_status(const struct offload_run *run, const struct offload_port *port,
             const struct port_rows *rows, const char *backend,
             const struct offload_plan *plan)
{
    const struct nbrec_offload_status *status = rows->status;
    const struct offload_placement *placement = &plan->row.placement;
    const char *state = offload_state_to_string(plan->state);
    const char *reason = ds_cstr_ro(&plan->reason);

    if (!rows->policy && plan->settled) {
        if (status) {
            nbrec_offload_status_delete(status);
        }
        return;
    }

    if (!status || strcmp(status->state, state)
        || strcmp(status->reason, reason)) {
        VLOG_INFO("%s: %s%s%s", port->name, state, *reason ? ": " : "",
                  reason);
    }
    if (!status) {
        status = nbrec_offload_status_insert(run->nb_txn);
        nbrec_offload_status_set_logical_port(status, port->name);
    }

    const char **frontends = sset_array(&placement->frontends);
    nbrec_offload_status_set_policy(status, rows->policy);
    nbrec_offload_status_set_state(status, state);
    nbrec_offload_status_set_settled(status, plan->settled);
    nbrec_offload_status_set_reason(status, reason);
    nbrec_offload_status_set_backend(status, backend ? backend : "");
    nbrec_offload_status_set_frontends(status, frontends,
                                       sset_count(&placement->frontends));
    nbrec_offload_status_set_pins(status, &placement->pins);
    free(frontends);
}

static void
take_step(struct offload_ports *ports, const struct offload_run *run,
          struct offload_port *port, const struct port_rows *rows)
{
    struct offload_terms terms;
    struct offload_goal goal;
    struct offload_row row;
    struct offload_ack ack;
    struct offload_plan plan;

    offload_switch_judge(&ports->switches, port->sw, port->name,
                         offload_find_backend(&run->fleet, rows->binding,
                                              rows->offload),
                         &terms);
    offload_goal_init(&goal, &run->fleet, rows->policy, rows->binding,
                      rows->offload, terms.refusal);
    read_row(rows->offload, &row);
    read_ack(&ports->tables, rows->offload, &ack);
    offload_plan_init(&plan, &goal, &row, &ack, &run->timers, run->now,
                      &port->history);

    if (write_offload(ports, run, port, rows, &plan.row, &terms)) {
        plan.settled = false;
    }
    if (nbrec_server_has_offload_status_table(ports->tables.nb)) {
        write_status(run, port, rows, goal.backend, &plan);
    }
    count_load(ports, port, &plan.row.placement);
    heap_change(&ports->deadlines, &port->deadline, LLONG_MAX - plan.deadline);

    offload_plan_destroy(&plan);
    sset_destroy(&ack.ready);
    sset_destroy(&ack.stale);
    sset_destroy(&ack.down);
    offload_row_destroy(&row);
    offload_goal_destroy(&goal);
    offload_terms_destroy(&terms);
}

static void
run_port(struct offload_ports *ports, const struct offload_run *run,
         struct offload_port *port)
{
    const struct offload_tables *tables = &ports->tables;
    const struct ovn_port *op = ovn_port_find(run->ls_ports, port->name);
    const struct nbrec_logical_switch_port *lsp
        = nbrec_logical_switch_port_get_for_uuid(tables->nb, &port->lsp_uuid);
    struct port_rows rows = {
        .status = offload_find_status(tables, port->name),
        .offload = offload_find_by_name(tables, port->name),
    };

    VLOG_DBG("%s: planning", port->name);
    if (lsp && nullable_string_is_equal(lsp->name, port->name)) {
        rows.policy = offload_find_policy(tables, lsp);
    }
    if (!rows.policy && (!op || !rows.offload)) {
        delete_offload(tables, rows.offload);
        if (rows.status) {
            nbrec_offload_status_delete(rows.status);
        }
        remove_port(ports, port);
        return;
    }

    struct offload_switch *sw = NULL;
    if (op) {
        rows.binding = lport_lookup_by_name(ports->switches.binding_by_name,
                                            port->name);
        sw = offload_switch_attach(&ports->switches, op->od->nbs, port->name);
    }
    if (port->sw != sw) {
        offload_switch_detach(&ports->switches, port->sw, port->name);
        port->sw = sw;
    }
    take_step(ports, run, port, &rows);
}

/* Must be called before 'nb' and 'sb' connect. */
void
offload_ports_init(struct offload_ports *ports, struct ovsdb_idl *nb,
                   struct ovsdb_idl *sb)
{
    offload_tables_init(&ports->tables, nb, sb);
    offload_switches_init(&ports->switches);
    shash_init(&ports->ports);
    heap_init(&ports->deadlines);
    simap_init(&ports->load);
    sset_init(&ports->dirty);
}

void
offload_ports_destroy(struct offload_ports *ports)
{
    if (ports) {
        struct shash_node *node;

        SHASH_FOR_EACH_SAFE (node, &ports->ports) {
            remove_port(ports, node->data);
        }
        offload_switches_destroy(&ports->switches);
        offload_tags_destroy();
        shash_destroy(&ports->ports);
        heap_destroy(&ports->deadlines);
        simap_destroy(&ports->load);
        sset_destroy(&ports->dirty);
    }
}

/* Notes that a policy for 'lsp' is new or has changed. */
void
offload_ports_policy_changed(struct offload_ports *ports,
                             const struct nbrec_logical_switch_port *lsp)
{
    get_port(ports, lsp->name)->lsp_uuid = lsp->header_.uuid;
    offload_ports_one_changed(ports, lsp->name);
}

void
offload_ports_one_changed(struct offload_ports *ports, const char *name)
{
    sset_add(&ports->dirty, name);
}

void
offload_ports_all_changed(struct offload_ports *ports)
{
    const struct shash_node *node;

    SHASH_FOR_EACH (node, &ports->ports) {
        offload_ports_one_changed(ports, node->name);
    }
}

/* Plans the ports that changed or are due.  Call it at most once in a
 * transaction, since plans must start from committed rows. */
void
offload_ports_run(struct offload_ports *ports, const struct offload_run *run)
{
    const char *name;

    offload_switches_refresh(&ports->switches, &ports->dirty);
    while (offload_ports_next_deadline(ports) <= run->now) {
        struct offload_port *port = CONTAINER_OF(heap_max(&ports->deadlines),
                                                 struct offload_port,
                                                 deadline);

        heap_change(&ports->deadlines, &port->deadline, 0);
        offload_ports_one_changed(ports, port->name);
    }

    /* After a restart or a failed transaction the loads are not what the
     * database says, and all must be right before any port is placed. */
    SSET_FOR_EACH (name, &ports->dirty) {
        struct offload_row row;

        read_row(offload_find_by_name(&ports->tables, name), &row);
        count_load(ports, get_port(ports, name), &row.placement);
        offload_row_destroy(&row);
    }

    SSET_FOR_EACH (name, &ports->dirty) {
        run_port(ports, run, get_port(ports, name));
    }
    sset_clear(&ports->dirty);
    offload_tags_run(ports->tables.sb);
}

/* Returns when a port is next due, or LLONG_MAX. */
long long int
offload_ports_next_deadline(const struct offload_ports *ports)
{
    return LLONG_MAX - (heap_is_empty(&ports->deadlines) ? 0
                        : heap_max(&ports->deadlines)->priority);
}
