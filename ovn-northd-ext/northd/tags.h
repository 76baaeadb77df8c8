/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_TAGS_H
#define SPILLWAY_NORTHD_TAGS_H 1

/* Tags on logical flows, which let a backend leave out its ports' ACLs.
 *
 * Monitor conditions can only be ORed, so to leave out some of a switch's
 * flows, a chassis has to ask for all the others by name.  Only switches with
 * an offloaded port in a large port group are tagged.  They then stay so,
 * since a backend may be slow to notice that its port is gone. */

#include <stdbool.h>

struct ls_port_group;
struct nbrec_port_group;
struct ovsdb_idl;
struct sbrec_datapath_binding;
struct sbrec_logical_flow;
struct sset;

/* For lflow-mgr.c, when it has written a flow. */
void offload_tag_flow(const struct sbrec_logical_flow *);

bool offload_group_is_large(const struct nbrec_port_group *);
void offload_tags_request(const struct sbrec_datapath_binding *,
                          const struct ls_port_group *, const char *port,
                          bool in_use, struct sset *large_groups);
void offload_tags_run(const struct ovsdb_idl *sb);
void offload_tags_destroy(void);

#endif /* spillway/northd/tags.h */
