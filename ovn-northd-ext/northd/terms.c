/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/terms.h"

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "lib/ovn-util.h"
#include "northd/en-port-group.h"
#include "openvswitch/json.h"
#include "ovn/lex.h"
#include "spillway/lib/offload.h"
#include "spillway/northd/acl.h"

/* Returns the ports of group 'name' among 'groups', or NULL. */
const struct sset *
offload_group_ports(const struct ls_port_group *groups, const char *name)
{
    const struct ls_port_group_record *group;

    if (groups) {
        HMAP_FOR_EACH (group, key_node, &groups->nb_pgs) {
            if (!strcmp(group->nb_pg->name, name)) {
                return &group->ports;
            }
        }
    }
    return NULL;
}

static const struct smap *
find_variables(const struct offload_terms_input *in)
{
    static const struct smap none = SMAP_INITIALIZER(&none);
    const struct nbrec_chassis_template_var *row;

    NBREC_CHASSIS_TEMPLATE_VAR_FOR_EACH (row, in->nb) {
        if (in->backend && !strcmp(row->chassis, in->backend->name)) {
            return &row->variables;
        }
    }
    return &none;
}

/* Returns true if the backend counts port 'name' among a group's members. */
static bool
backend_knows(const struct offload_terms_input *in, const char *name)
{
    const struct sbrec_port_binding *pb
        = lport_lookup_by_name(in->binding_by_name, name);

    if (!pb) {
        return false;
    }
    for (size_t i = 0; i < pb->n_additional_chassis; i++) {
        if (pb->additional_chassis[i] == in->backend) {
            return true;
        }
    }

    enum en_lport_type type = get_lport_type(pb);

    return (pb->chassis == in->backend || !strcmp(name, in->port)
            || type == LP_PATCH || type == LP_LOCALNET || type == LP_LOCALPORT
            || type == LP_VTEP || type == LP_REMOTE);
}

static char *
evaluate_group(const struct offload_terms_input *in, const struct sset *ports)
{
    struct json *members = json_array_create_empty();
    const char **names = sset_sort(ports);
    char *text;

    for (size_t i = 0; names[i]; i++) {
        if (backend_knows(in, names[i])) {
            json_array_add(members, json_string_create(names[i]));
        }
    }
    text = json_to_string(members, 0);
    json_destroy(members);
    free(names);
    return text;
}

static void
evaluate_term(const struct offload_terms_input *in, const char *term,
              struct smap *values)
{
    const char *name = term + 1;

    if (smap_get(values, term)) {
        return;
    } else if (*term == OFFLOAD_TERM_TEMPLATE) {
        smap_add(values, term, smap_get_def(find_variables(in), name, term));
    } else if (*term == OFFLOAD_TERM_RESIDENT) {
        const struct sbrec_port_binding *pb
            = lport_lookup_by_name(in->binding_by_name, name);

        smap_add(values, term,
                 pb && pb->chassis == in->backend ? "true" : "false");
    } else {
        /* If the switch has no such group, no chassis can parse the rule. */
        const struct sset *ports = offload_group_ports(in->groups, name);

        if (ports) {
            smap_add_nocopy(values, xstrdup(term), evaluate_group(in, ports));
        }
    }
}

static bool
applies(const struct offload_terms_input *in,
        const struct offload_hazard *hazard)
{
    if (hazard->group) {
        const struct sset *ports = offload_group_ports(in->groups,
                                                       hazard->group);
        return ports && sset_contains(ports, in->port);
    }
    return !hazard->port || !strcmp(hazard->port, in->port);
}

/* Takes in 'rule', whose match is 'match'.  Returns true if that has to be
 * expanded first. */
static bool
take_match(struct offload_terms *terms, const struct offload_terms_input *in,
           const struct offload_rule *rule, const char *match)
{
    struct offload_hazard hazard;
    const char *term;

    /* Even a rule for other ports counts, since they may be on a frontend. */
    offload_hazard_init(&hazard, match, rule->to_lport);
    SSET_FOR_EACH (term, &hazard.terms) {
        evaluate_term(in, term, &terms->values);
    }

    bool has_template = hazard.has_template;

    if (!has_template && applies(in, &hazard)) {
        terms->reads_metadata |= hazard.reads_metadata;
        if (hazard.ct_symbol && !terms->refusal) {
            terms->refusal = xasprintf(
                "%s "UUID_FMT" uses %s, which a frontend cannot serve; remove "
                "that or limit the rule to other ports",
                rule->table, UUID_ARGS(&rule->uuid), hazard.ct_symbol);
        }
    }
    offload_hazard_destroy(&hazard);
    return has_template;
}

void
offload_terms_init(struct offload_terms *terms,
                   const struct offload_terms_input *in)
{
    terms->refusal = NULL;
    terms->reads_metadata = false;
    smap_init(&terms->values);

    for (size_t i = 0; i < in->n_rules; i++) {
        const struct offload_rule *rule = &in->rules[i];
        struct lex_str expanded;

        if (take_match(terms, in, rule, rule->match)
            && lexer_parse_template_string(&expanded, rule->match,
                                           find_variables(in), NULL)) {
            take_match(terms, in, rule, lex_str_get(&expanded));
            lex_str_free(&expanded);
        }
    }
}

void
offload_terms_destroy(struct offload_terms *terms)
{
    if (terms) {
        free(terms->refusal);
        smap_destroy(&terms->values);
    }
}
