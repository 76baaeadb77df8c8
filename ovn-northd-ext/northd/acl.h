/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_ACL_H
#define SPILLWAY_NORTHD_ACL_H 1

/* What in the match of an ACL or a QoS rule a frontend could judge differently
 * from the port's own chassis.  A pure function. */

#include <stdbool.h>

#include "sset.h"

struct offload_hazard {
    char *ct_symbol;            /* The first conntrack field, or NULL. */
    bool reads_metadata;        /* A register, a flag or the packet's mark. */
    bool has_template;          /* Its value may hold more hazards. */
    struct sset terms;          /* Keys for an Offload row's "terms". */

    /* The only port or port group that it can apply to.  If both are NULL, it
     * can apply to every port of its switches. */
    char *port;
    char *group;
};

void offload_hazard_init(struct offload_hazard *, const char *match,
                         bool to_lport);
void offload_hazard_destroy(struct offload_hazard *);

#endif /* spillway/northd/acl.h */
