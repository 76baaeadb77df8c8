/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_ACL_H
#define SPILLWAY_NORTHD_ACL_H 1

/* Which ACLs a frontend could judge differently from the port's own chassis.
 * A pure function. */

#include <stdbool.h>

struct nbrec_acl;

struct offload_hazard {
    char *reason;               /* NULL if the ACL is safe to offload. */
    bool stateless;             /* Outbound packets may skip conntrack. */

    /* The only port or port group that it can apply to.  If both are NULL, it
     * can apply to every port of its switches. */
    char *port;
    char *group;
};

void offload_hazard_init(struct offload_hazard *, const struct nbrec_acl *);
void offload_hazard_destroy(struct offload_hazard *);

#endif /* spillway/northd/acl.h */
