/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_TERMS_H
#define SPILLWAY_CONTROLLER_TERMS_H 1

/* Some terms of a match depend on the chassis: template variables,
 * is_chassis_resident(), and which members of a port group it knows.  For an
 * offloaded port, a frontend gives them the values that its backend would. */

#include <stdbool.h>

struct expr;
struct local_datapath;
struct objdep_mgr;
struct sbrec_logical_flow;
struct shash;
struct smap;
struct sset;

/* Stands in for convert_match_to_expr(). */
struct expr *offload_terms_convert(const struct sbrec_logical_flow *,
                                   const struct local_datapath *,
                                   struct expr **prereqs,
                                   const struct shash *addr_sets,
                                   const struct shash *port_groups,
                                   const struct smap *template_vars,
                                   struct sset *template_vars_ref,
                                   struct objdep_mgr *, bool *uncacheable);

/* Returns true if all logical flows have to be translated again. */
bool offload_terms_changed(void);

#endif /* spillway/controller/terms.h */
