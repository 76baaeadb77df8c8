/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_TERMS_H
#define SPILLWAY_NORTHD_TERMS_H 1

/* What the rules that a frontend cannot take as they are mean for one port,
 * given its backend.  Few switches have any. */

#include "openvswitch/uuid.h"
#include "smap.h"

struct ls_port_group;
struct ovsdb_idl;
struct ovsdb_idl_index;
struct sbrec_chassis;
struct sset;

/* An ACL or a QoS rule. */
struct offload_rule {
    const char *table;
    struct uuid uuid;
    bool to_lport;
    char *match;
};

struct offload_terms_input {
    const struct offload_rule *rules;
    size_t n_rules;
    const struct ls_port_group *groups;     /* The switch's, or NULL. */

    const char *port;
    const struct sbrec_chassis *backend;    /* NULL if it is not bound. */
    const struct ovsdb_idl *nb;
    struct ovsdb_idl_index *binding_by_name;
};

struct offload_terms {
    char *refusal;              /* NULL if the port can be offloaded. */

    /* For the port's Offload row. */
    bool reads_metadata;
    struct smap values;
};

void offload_terms_init(struct offload_terms *,
                        const struct offload_terms_input *);
void offload_terms_destroy(struct offload_terms *);

const struct sset *offload_group_ports(const struct ls_port_group *,
                                       const char *name);

#endif /* spillway/northd/terms.h */
