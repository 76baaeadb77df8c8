/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/tables.h"

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "spillway/lib/offload.h"

/* Must be called before 'nb' and 'sb' connect. */
void
offload_tables_init(struct offload_tables *tables, struct ovsdb_idl *nb,
                    struct ovsdb_idl *sb)
{
    *tables = (struct offload_tables) {
        .nb = nb,
        .sb = sb,
        .policy_by_port = ovsdb_idl_index_create1(
            nb, &nbrec_offload_policy_col_port),
        .status_by_name = ovsdb_idl_index_create1(
            nb, &nbrec_offload_status_col_logical_port),
        .drain_by_name = ovsdb_idl_index_create1(
            nb, &nbrec_chassis_drain_col_chassis_name),
        .offload_by_name = ovsdb_idl_index_create1(
            sb, &sbrec_offload_col_logical_port),
        .offload_by_key = ovsdb_idl_index_create1(
            sb, &sbrec_offload_col_tunnel_key),
        .ack_by_key = ovsdb_idl_index_create1(
            sb, &sbrec_offload_ack_col_tunnel_key),
    };

    /* As ovn-northd does for the whole southbound database. */
    for (size_t i = 0; i < NBREC_OFFLOAD_STATUS_N_COLUMNS; i++) {
        ovsdb_idl_set_write_changed_only(nb, &nbrec_offload_status_columns[i],
                                         true);
    }
}

const struct nbrec_offload_policy *
offload_find_policy(const struct offload_tables *tables,
                    const struct nbrec_logical_switch_port *port)
{
    const struct nbrec_offload_policy *policy, *best = NULL;
    struct nbrec_offload_policy *target
        = nbrec_offload_policy_index_init_row(tables->policy_by_port);

    nbrec_offload_policy_index_set_port(target, port);
    NBREC_OFFLOAD_POLICY_FOR_EACH_EQUAL (policy, target,
                                         tables->policy_by_port) {
        best = offload_policy_prefer(best, policy);
    }
    nbrec_offload_policy_index_destroy_row(target);
    return best;
}

const struct nbrec_offload_status *
offload_find_status(const struct offload_tables *tables, const char *port)
{
    struct nbrec_offload_status *target
        = nbrec_offload_status_index_init_row(tables->status_by_name);

    nbrec_offload_status_index_set_logical_port(target, port);
    const struct nbrec_offload_status *status
        = nbrec_offload_status_index_find(tables->status_by_name, target);
    nbrec_offload_status_index_destroy_row(target);
    return status;
}

const struct sbrec_offload *
offload_find_by_name(const struct offload_tables *tables, const char *port)
{
    struct sbrec_offload *target
        = sbrec_offload_index_init_row(tables->offload_by_name);

    sbrec_offload_index_set_logical_port(target, port);
    const struct sbrec_offload *row
        = sbrec_offload_index_find(tables->offload_by_name, target);
    sbrec_offload_index_destroy_row(target);
    return row;
}

const struct sbrec_offload *
offload_find_by_key(const struct offload_tables *tables, int64_t tunnel_key)
{
    struct sbrec_offload *target
        = sbrec_offload_index_init_row(tables->offload_by_key);

    sbrec_offload_index_set_tunnel_key(target, tunnel_key);
    const struct sbrec_offload *row
        = sbrec_offload_index_find(tables->offload_by_key, target);
    sbrec_offload_index_destroy_row(target);
    return row;
}

/* If 'chassis' is NULL, any chassis's row will do. */
const struct sbrec_offload_ack *
offload_find_ack(const struct offload_tables *tables, int64_t tunnel_key,
                 const char *chassis)
{
    const struct sbrec_offload_ack *ack, *found = NULL;
    struct sbrec_offload_ack *target
        = sbrec_offload_ack_index_init_row(tables->ack_by_key);

    sbrec_offload_ack_index_set_tunnel_key(target, tunnel_key);
    SBREC_OFFLOAD_ACK_FOR_EACH_EQUAL (ack, target, tables->ack_by_key) {
        if (!chassis || !strcmp(ack->chassis_name, chassis)) {
            found = ack;
            break;
        }
    }
    sbrec_offload_ack_index_destroy_row(target);
    return found;
}

void
offload_delete_acks(const struct offload_tables *tables, int64_t tunnel_key)
{
    const struct sbrec_offload_ack *ack;

    while ((ack = offload_find_ack(tables, tunnel_key, NULL))) {
        sbrec_offload_ack_delete(ack);
    }
}
