/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_FUNCTIONS_H
#define SPILLWAY_NORTHD_FUNCTIONS_H 1

struct ds;
struct lflow_ref;
struct lflow_table;
struct nbrec_acl;
struct ovn_datapath;

void spillway_build_acl_functions(struct lflow_table *,
                                  const struct ovn_datapath *,
                                  const struct nbrec_acl *, struct ds *actions,
                                  struct lflow_ref *);

#endif /* spillway/northd/functions.h */
