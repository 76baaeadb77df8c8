/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_OFFLOAD_H
#define SPILLWAY_CONTROLLER_OFFLOAD_H 1

/* The offload module's place in ovn-controller's engine and main loop. */

#include <stdbool.h>

struct engine_node;
struct hmap;
struct lflow_cache;
struct ovsdb_idl;
struct ovsdb_idl_loop;
struct ovsdb_idl_txn;
struct ovsrec_bridge;
struct ovsrec_open_vswitch;
struct sbrec_chassis;
struct shash;

struct engine_node *offload_engine_init(struct ovsdb_idl_loop *sb_loop,
                                        struct engine_node *port_binding,
                                        struct engine_node *chassis,
                                        struct engine_node *non_vif_data,
                                        const struct hmap *(*tunnels)(void *));

unsigned int offload_set_monitors(struct ovsdb_idl *,
                                  const struct sbrec_chassis *,
                                  const struct hmap *local_datapaths,
                                  bool monitor_all);

/* In the order of the main loop. */
void offload_read_ovs(const struct ovsrec_open_vswitch *,
                      const struct ovsrec_bridge *br_int);
void offload_before_engine(const struct sbrec_chassis *, struct lflow_cache *,
                           bool monitors_settled);
bool offload_after_engine(const struct shash *local_port_groups);
void offload_before_put(const struct hmap *local_datapaths);
void offload_after_put(struct ovsdb_idl_txn *);

#endif /* spillway/controller/offload.h */
