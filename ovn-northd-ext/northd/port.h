/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_PORT_H
#define SPILLWAY_NORTHD_PORT_H 1

/* The ports that have a policy or an offload row.  This is the I/O around the
 * decisions: it reads a port's rows, has a plan made, and writes it back. */

#include "heap.h"
#include "simap.h"
#include "spillway/northd/goal.h"
#include "spillway/northd/stage.h"
#include "spillway/northd/switch.h"
#include "spillway/northd/tables.h"

struct ovsdb_idl_txn;

struct offload_ports {
    struct offload_tables tables;
    struct offload_switches switches;
    struct shash ports;         /* "struct offload_port"s by name. */
    struct heap deadlines;      /* The same, with the earliest on top. */
    struct simap load;          /* Ports served, by chassis name. */
    struct sset dirty;          /* Names of the ports to plan. */
};

/* What one engine run supplies. */
struct offload_run {
    struct ovsdb_idl_txn *nb_txn;
    struct ovsdb_idl_txn *sb_txn;
    const struct hmap *ls_ports;    /* "struct ovn_port"s. */
    struct offload_fleet fleet;
    struct offload_timers timers;
    long long int now;
};

void offload_ports_init(struct offload_ports *, struct ovsdb_idl *nb,
                        struct ovsdb_idl *sb);
void offload_ports_destroy(struct offload_ports *);

void offload_ports_policy_changed(struct offload_ports *,
                                  const struct nbrec_logical_switch_port *);
void offload_ports_one_changed(struct offload_ports *, const char *name);
void offload_ports_all_changed(struct offload_ports *);

void offload_ports_run(struct offload_ports *, const struct offload_run *);
long long int offload_ports_next_deadline(const struct offload_ports *);

#endif /* spillway/northd/port.h */
