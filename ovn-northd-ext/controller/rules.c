/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/rules.h"

#include "controller/binding.h"
#include "controller/local_data.h"
#include "controller/lport.h"
#include "lib/objdep.h"
#include "lib/ovn-sb-idl.h"
#include "ovn/expr.h"
#include "spillway/controller/plan.h"
#include "spillway/lib/offload.h"

static bool
is_frontend(const struct port_plan *plan)
{
    return plan && plan->roles & REMOTE_FE_F_FRONTEND;
}

/* Returns true if 'pb' must stay a related port, bound here or not. */
bool
offload_rules_are_wanted(const struct sbrec_port_binding *pb)
{
    const struct port_plan *plan = offload_plan_find(pb->logical_port);

    return (is_frontend(plan) && plan->port_key == pb->tunnel_key
            && pb->datapath && plan->dp_key == pb->datapath->tunnel_key);
}

/* Makes the port related and its switch local, as claiming it would. */
static void
add_port(const char *name, const struct port_plan *plan,
         const struct binding_ctx_in *in, struct binding_ctx_out *out)
{
    const struct sbrec_datapath_binding *dp
        = datapath_lookup_by_key(in->sbrec_datapath_binding_by_key,
                                 plan->dp_key);

    if (dp) {
        add_local_datapath(in->sbrec_datapath_binding_by_key,
                           in->sbrec_port_binding_by_datapath,
                           in->sbrec_port_binding_by_name, dp, in->chassis_rec,
                           out->local_datapaths, out->tracked_dp_bindings);
    }
    if (plan->port_key) {
        char key[32];

        get_unique_lport_key(plan->dp_key, plan->port_key, key, sizeof key);
        sset_add(&out->related_lports->lport_ids, key);
        sset_add(&out->related_lports->lport_names, name);
    }
}

/* Comes before binding_run(), which goes on from the local switches. */
void
offload_rules_run(const struct binding_ctx_in *in, struct binding_ctx_out *out)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        if (is_frontend(node->data)) {
            add_port(node->name, node->data, in, out);
        }
    }
}

static void
remove_port(const struct sbrec_port_binding *pb, struct binding_ctx_out *out)
{
    char key[32];

    get_unique_lport_key(pb->datapath->tunnel_key, pb->tunnel_key, key,
                         sizeof key);
    sset_find_and_delete(&out->related_lports->lport_ids, key);
    sset_find_and_delete(&out->related_lports->lport_names, pb->logical_port);
}

static bool
is_tracked(const struct sbrec_port_binding *pb, struct hmap *tracked)
{
    const struct tracked_datapath *dp = tracked_datapath_find(tracked,
                                                              pb->datapath);

    return dp && shash_find(&dp->lports, pb->logical_port);
}

/* Returns true if 'port' is tracked for its ACLs' sake, and may well not be on
 * this chassis. */
bool
offload_rules_changed(const char *port)
{
    return sset_contains(&offload_plan.rules_changed, port);
}

/* Returns true if there was any change. */
bool
offload_rules_handle_changes(const struct binding_ctx_in *in,
                             struct binding_ctx_out *out)
{
    const char *name;

    SSET_FOR_EACH (name, &offload_plan.rules_changed) {
        const struct port_plan *plan = offload_plan_find(name);
        const struct sbrec_port_binding *pb
            = lport_lookup_by_name(in->sbrec_port_binding_by_name, name);

        if (is_frontend(plan)) {
            add_port(name, plan, in, out);
        } else if (pb && pb->datapath && !pb->type[0]
                   && !shash_find(&out->lbinding_data->lports, name)) {
            remove_port(pb, out);
        }

        /* Never "removed", which would take the port's other flows along, and
         * not over what binding.c has said. */
        if (pb && pb->datapath && !is_tracked(pb, out->tracked_dp_bindings)) {
            tracked_datapath_lport_add(pb, TRACKED_RESOURCE_UPDATED,
                                       out->tracked_dp_bindings);
        }
    }
    return !sset_is_empty(&offload_plan.rules_changed);
}

static void
prune(struct expr *expr, const char *field, const struct uuid *lflow,
      struct objdep_mgr *deps)
{
    struct expr *sub;

    if (expr->type == EXPR_T_AND || expr->type == EXPR_T_OR) {
        LIST_FOR_EACH (sub, node, &expr->andor) {
            prune(sub, field, lflow, deps);
        }
    } else if (expr->type == EXPR_T_CMP && expr->cmp.relop == EXPR_R_EQ
               && !strcmp(expr->cmp.symbol->name, field)) {
        const struct port_plan *plan = offload_plan_find(expr->cmp.string);

        if (plan && plan->drops_rules) {
            objdep_mgr_add(deps, OBJDEP_TYPE_PORTBINDING, expr->cmp.string,
                           lflow);
            free(expr->cmp.string);
            expr->type = EXPR_T_BOOLEAN;
            expr->boolean = false;
        }
    }
}

/* Makes 'expr', the match of 'lflow', false for the ports whose ACLs the
 * frontends have taken over.  It needs simplifying afterward. */
void
offload_rules_prune(struct expr *expr, const struct sbrec_logical_flow *lflow,
                    struct objdep_mgr *deps)
{
    if (offload_plan.n_dropping_rules && offload_lflow_is_acl(lflow)) {
        prune(expr, !strcmp(lflow->pipeline, "ingress") ? "inport" : "outport",
              &lflow->header_.uuid, deps);
    }
}
