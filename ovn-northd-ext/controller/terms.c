/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/terms.h"

#include "controller/lflow.h"
#include "controller/local_data.h"
#include "lib/ovn-util.h"
#include "northd/northd.h"
#include "openvswitch/json.h"
#include "ovn/expr.h"
#include "ovn/logical-fields.h"
#include "spillway/controller/flows.h"
#include "spillway/controller/plan.h"
#include "spillway/lib/offload.h"
#include "svec.h"

/* What stays the same, whichever chassis a match is converted as. */
struct conversion {
    const struct sbrec_logical_flow *lflow;
    const struct local_datapath *ldp;
    struct expr *prereqs;
    const struct shash *addr_sets;
    struct shash *port_groups;
    struct objdep_mgr *deps;
};

bool
offload_terms_changed(void)
{
    return offload_plan.terms_changed;
}

/* A false "yes" costs only flows. */
static bool
may_have_terms(const struct sbrec_logical_flow *lflow)
{
    bool ingress = !strcmp(lflow->pipeline, "ingress");
    const char *match = lflow->match;

    return ((offload_lflow_is_acl(lflow)
             || (ingress
                 && lflow->table_id == ovn_stage_get_table(S_SWITCH_IN_QOS))
             || (!ingress
                 && lflow->table_id == ovn_stage_get_table(S_SWITCH_OUT_QOS)))
            && (strchr(match, '^') || strstr(match, "is_chassis_resident")
                || (!ingress && strchr(match, '@')
                    && strstr(match, "inport"))));
}

/* Returns 'expr', which may be NULL for false, limited to the evaluation of
 * the port with 'key', or to the other packets if that is 0. */
static struct expr *
limit_to(struct expr *expr, uint32_t key)
{
    static struct shash symtab = SHASH_INITIALIZER(&symtab);
    struct expr *limit;
    char *text, *error;

    if (!expr) {
        return NULL;
    } else if (shash_is_empty(&symtab)) {
        expr_symtab_add_field(&symtab, "evaluating", EVALUATING_FIELD, NULL,
                              true);
    }

    text = xasprintf("evaluating[%d..%d] == %"PRIu32, EVALUATING_OFS,
                     EVALUATING_OFS + EVALUATING_BITS - 1, key);
    limit = expr_parse_string(text, &symtab, NULL, NULL, NULL, NULL, 0,
                              &error);
    ovs_assert(limit);
    free(text);
    return expr_combine(EXPR_T_AND, limit, expr);
}

static void
swap_groups(struct shash *port_groups, struct shash *others)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, others) {
        node->data = shash_replace(port_groups, node->name, node->data);
    }
}

/* Converts the match with 'variables', and with 'groups' in place of the port
 * groups of the same names.  Destroys 'groups'. */
static struct expr *
convert(const struct conversion *c, const struct smap *variables,
        struct sset *variables_ref, struct shash *groups)
{
    struct expr *prereqs = c->prereqs ? expr_clone(c->prereqs) : NULL;
    struct expr *expr;

    swap_groups(c->port_groups, groups);
    expr = convert_match_to_expr(c->lflow, c->ldp, &prereqs, c->addr_sets,
                                 c->port_groups, variables, variables_ref,
                                 c->deps, NULL);
    swap_groups(c->port_groups, groups);

    expr_const_sets_destroy(groups);
    shash_destroy(groups);
    expr_destroy(prereqs);
    return expr;
}

/* Adds port group 'name' to 'there' as the backend knows it, which is
 * 'members', and to 'here' without the ports that we are only a frontend
 * for. */
static void
take_group(const struct conversion *c, const char *name, const char *members,
           struct shash *here, struct shash *there)
{
    struct ds sb_name = DS_EMPTY_INITIALIZER;
    struct json *json = json_from_string(members);
    const struct expr_constant_set *known;
    struct svec ports = SVEC_EMPTY_INITIALIZER;

    get_sb_port_group_name(name, c->ldp->datapath->tunnel_key, &sb_name);
    known = shash_find_data(c->port_groups, ds_cstr(&sb_name));
    if (known && json->type == JSON_ARRAY) {
        for (size_t i = 0; i < json_array(json)->n; i++) {
            const struct json *member = json_array(json)->elems[i];

            if (member->type == JSON_STRING) {
                svec_add(&ports, json_string(member));
            }
        }
        expr_const_sets_add_strings(there, ds_cstr(&sb_name),
                                    (const char *const *) ports.names,
                                    ports.n, NULL);

        svec_clear(&ports);
        for (size_t i = 0; i < known->n_values; i++) {
            const char *port = known->values[i].string;
            const struct port_plan *plan = offload_plan_find(port);

            if (!plan || !(plan->roles & REMOTE_FE_F_FRONTEND)
                || plan->roles & REMOTE_FE_F_HEIR) {
                svec_add(&ports, port);
            }
        }
        expr_const_sets_add_strings(here, ds_cstr(&sb_name),
                                    (const char *const *) ports.names,
                                    ports.n, NULL);
    }
    svec_destroy(&ports);
    json_destroy(json);
    ds_destroy(&sb_name);
}

static bool
is_resident_on_backend(const void *plan_, const char *port)
{
    const struct port_plan *plan = plan_;
    char *term = xasprintf("%c%s", OFFLOAD_TERM_RESIDENT, port);
    bool resident = smap_get_bool(&plan->terms, term, false);

    free(term);
    return resident;
}

/* Adds to 'own_groups' those that this chassis would know differently if it
 * were not a frontend. */
static struct expr *
convert_as_backend(const struct conversion *c, const struct port_plan *plan,
                   struct shash *own_groups)
{
    struct smap variables = SMAP_INITIALIZER(&variables);
    struct shash groups = SHASH_INITIALIZER(&groups);
    const struct smap_node *term;
    struct expr *expr;

    SMAP_FOR_EACH (term, &plan->terms) {
        if (*term->key == OFFLOAD_TERM_TEMPLATE) {
            smap_add(&variables, term->key + 1, term->value);
        } else if (*term->key == OFFLOAD_TERM_GROUP) {
            take_group(c, term->key + 1, term->value, own_groups, &groups);
        }
    }

    expr = convert(c, &variables, NULL, &groups);
    smap_destroy(&variables);
    return (expr ? expr_evaluate_condition(expr, is_resident_on_backend, plan)
                 : NULL);
}

static bool
is_served_on(const struct port_plan *plan, const struct local_datapath *ldp)
{
    return (plan->roles & REMOTE_FE_F_FRONTEND && plan->port_key
            && plan->dp_key == ldp->datapath->tunnel_key);
}

static bool
switch_has_terms(const struct local_datapath *ldp)
{
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;

        if (is_served_on(plan, ldp) && !smap_is_empty(&plan->terms)) {
            return true;
        }
    }
    return false;
}

struct expr *
offload_terms_convert(const struct sbrec_logical_flow *lflow,
                      const struct local_datapath *ldp, struct expr **prereqs,
                      const struct shash *addr_sets,
                      const struct shash *port_groups,
                      const struct smap *template_vars,
                      struct sset *template_vars_ref, struct objdep_mgr *deps,
                      bool *uncacheable)
{
    bool has_terms = offload_plan.n_with_terms && may_have_terms(lflow);

    /* The cache would give the same match to all of the flow's switches. */
    if (has_terms && uncacheable) {
        *uncacheable = true;
    }
    if (!has_terms || !switch_has_terms(ldp)) {
        return convert_match_to_expr(lflow, ldp, prereqs, addr_sets,
                                     port_groups, template_vars,
                                     template_vars_ref, deps,
                                     has_terms ? NULL : uncacheable);
    }

    struct conversion c = {
        .lflow = lflow,
        .ldp = ldp,
        .prereqs = *prereqs,
        .addr_sets = addr_sets,
        .port_groups = CONST_CAST(struct shash *, port_groups),
        .deps = deps,
    };
    struct shash own_groups = SHASH_INITIALIZER(&own_groups);
    struct expr *expr = NULL;
    struct shash_node *node;

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;

        if (is_served_on(plan, ldp)) {
            struct expr *there = convert_as_backend(&c, plan, &own_groups);

            expr = expr_combine(EXPR_T_OR, expr,
                                limit_to(there, plan->port_key));
        }
    }

    struct expr *here = convert(&c, template_vars, template_vars_ref,
                                &own_groups);

    return expr_combine(EXPR_T_OR, expr, limit_to(here, 0));
}
