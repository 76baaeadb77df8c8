/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_SWITCH_H
#define SPILLWAY_NORTHD_SWITCH_H 1

/* What a logical switch, its ACLs and NAT mean for offloading its ports.
 *
 * Almost any northbound change touches a switch, and almost none changes the
 * answer.  So the answer is kept for each switch that has an offloaded
 * port, and only the ports for which it changed are planned again. */

#include "openvswitch/hmap.h"
#include "sset.h"

struct ls_port_group_table;
struct nbrec_acl;
struct nbrec_logical_switch;
struct offload_switch;
struct offload_terms;
struct ovsdb_idl;
struct ovsdb_idl_index;
struct sbrec_chassis;
struct uuid;

struct offload_switches {
    /* The client keeps these up to date. */
    const struct hmap *datapaths;   /* Switches, as "struct ovn_datapath"s. */
    const struct ls_port_group_table *port_groups;
    const struct ovsdb_idl *nb;
    struct ovsdb_idl_index *binding_by_name;
    bool lbs_from_routers;

    struct hmap switches;       /* "struct offload_switch"es. */
    struct hmap acls;           /* So that each ACL is lexed only once. */
    struct sset nat_ports;      /* The ports that NAT rows name. */
    bool nat_ports_valid;
};

void offload_switches_init(struct offload_switches *);
void offload_switches_destroy(struct offload_switches *);

struct offload_switch *offload_switch_attach(
    struct offload_switches *, const struct nbrec_logical_switch *,
    const char *port);
void offload_switch_detach(struct offload_switches *, struct offload_switch *,
                           const char *port);
void offload_switch_judge(const struct offload_switches *,
                          const struct offload_switch *, const char *port,
                          const struct sbrec_chassis *backend,
                          struct offload_terms *);
void offload_switch_tag(const struct offload_switches *,
                        const struct offload_switch *, const char *port,
                        bool in_use, struct sset *large_groups);
bool offload_switch_is_direct(const struct offload_switch *, const char *port);
bool offload_switch_is_stateless(const struct offload_switch *,
                                 const char *port);

void offload_switches_acl_changed(struct offload_switches *,
                                  const struct nbrec_acl *);
void offload_switches_nat_changed(struct offload_switches *);
void offload_switches_one_changed(struct offload_switches *,
                                  const struct uuid *);
void offload_switches_all_changed(struct offload_switches *);
void offload_switches_forget(struct offload_switches *);
void offload_switches_refresh(struct offload_switches *, struct sset *dirty);

#endif /* spillway/northd/switch.h */
