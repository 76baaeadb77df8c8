/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_TABLES_H
#define SPILLWAY_NORTHD_TABLES_H 1

/* Look-ups in the offload tables.  Each returns NULL if there is no row. */

#include <stdint.h>

struct nbrec_logical_switch_port;
struct ovsdb_idl;

struct offload_tables {
    struct ovsdb_idl *nb;
    struct ovsdb_idl *sb;

    /* One port is planned without a walk over any table. */
    struct ovsdb_idl_index *policy_by_port;
    struct ovsdb_idl_index *status_by_name;
    struct ovsdb_idl_index *drain_by_name;
    struct ovsdb_idl_index *offload_by_name;
    struct ovsdb_idl_index *offload_by_key;
    struct ovsdb_idl_index *ack_by_key;
};

void offload_tables_init(struct offload_tables *, struct ovsdb_idl *nb,
                         struct ovsdb_idl *sb);

const struct nbrec_offload_policy *offload_find_policy(
    const struct offload_tables *, const struct nbrec_logical_switch_port *);
const struct nbrec_offload_status *offload_find_status(
    const struct offload_tables *, const char *port);
const struct sbrec_offload *offload_find_by_name(
    const struct offload_tables *, const char *port);
const struct sbrec_offload *offload_find_by_key(
    const struct offload_tables *, int64_t tunnel_key);
const struct sbrec_offload_ack *offload_find_ack(
    const struct offload_tables *, int64_t tunnel_key, const char *chassis);

void offload_delete_acks(const struct offload_tables *, int64_t tunnel_key);

#endif /* spillway/northd/tables.h */
