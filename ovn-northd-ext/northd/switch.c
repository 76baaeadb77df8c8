/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/switch.h"

#include "lib/ovn-nb-idl.h"
#include "northd/en-port-group.h"
#include "northd/northd.h"
#include "simap.h"
#include "spillway/northd/acl.h"
#include "spillway/northd/provider.h"
#include "spillway/northd/tags.h"
#include "spillway/northd/terms.h"
#include "util.h"

/* Some of a switch's ports. */
struct port_set {
    bool all;
    struct sset names;
};

struct verdicts {
    char *refusal;              /* For every port, or NULL. */
    struct port_set indirect;   /* Ports that only their chassis forwards. */

    bool stateful;              /* Does the switch use conntrack at all? */
    struct port_set stateless;  /* Ports whose packets may skip it. */

    /* Rules that a frontend cannot take as they are. */
    struct offload_rule *rules;
    size_t n_rules, allocated_rules;
    struct port_set concerned;  /* The ports that they can apply to. */
    bool has_terms;

    struct simap n_large_groups;        /* That each port is in. */
};

struct offload_switch {
    struct hmap_node node;      /* In 'switches', by 'uuid'. */
    struct uuid uuid;
    struct sset ports;          /* Those attached.  Never empty. */
    struct verdicts verdicts;
    bool stale;
};

struct known_acl {
    struct hmap_node node;      /* In 'acls', by 'uuid'. */
    struct uuid uuid;
    struct offload_hazard hazard;
};

static struct known_acl *
find_acl(const struct offload_switches *all, const struct uuid *uuid)
{
    struct known_acl *known;

    HMAP_FOR_EACH_WITH_HASH (known, node, uuid_hash(uuid), &all->acls) {
        if (uuid_equals(&known->uuid, uuid)) {
            return known;
        }
    }
    return NULL;
}

static void
forget_acl(struct offload_switches *all, struct known_acl *known)
{
    hmap_remove(&all->acls, &known->node);
    offload_hazard_destroy(&known->hazard);
    free(known);
}

static const struct offload_hazard *
get_hazard(struct offload_switches *all, const struct nbrec_acl *acl)
{
    struct known_acl *known = find_acl(all, &acl->header_.uuid);

    if (!known) {
        known = xmalloc(sizeof *known);
        known->uuid = acl->header_.uuid;
        offload_hazard_init(&known->hazard, acl->match,
                            !strcmp(acl->direction, "to-lport"));
        hmap_insert(&all->acls, &known->node, uuid_hash(&known->uuid));
    }
    return &known->hazard;
}

static const struct sset *
get_nat_ports(struct offload_switches *all)
{
    if (!all->nat_ports_valid) {
        const struct nbrec_nat *nat;

        NBREC_NAT_FOR_EACH (nat, all->nb) {
            if (nat->logical_port) {
                sset_add(&all->nat_ports, nat->logical_port);
            }
        }
        all->nat_ports_valid = true;
    }
    return &all->nat_ports;
}

/* Returns one of the load balancers in 'lbs' or in 'groups', or NULL. */
static const struct nbrec_load_balancer *
any_lb(struct nbrec_load_balancer **lbs, size_t n_lbs,
       struct nbrec_load_balancer_group **groups, size_t n_groups)
{
    for (size_t i = 0; !n_lbs && i < n_groups; i++) {
        lbs = groups[i]->load_balancer;
        n_lbs = groups[i]->n_load_balancer;
    }
    return n_lbs ? lbs[0] : NULL;
}

static char *
judge_lbs(const struct offload_switches *all, const struct ovn_datapath *od)
{
    const struct nbrec_logical_switch *ls = od->nbs;
    const struct nbrec_load_balancer *lb
        = any_lb(ls->load_balancer, ls->n_load_balancer,
                 ls->load_balancer_group, ls->n_load_balancer_group);
    if (lb) {
        return xasprintf("switch %s has load balancer "UUID_FMT" (%s); remove "
                         "it from the switch", ls->name,
                         UUID_ARGS(&lb->header_.uuid), lb->name);
    }

    for (size_t i = 0; all->lbs_from_routers && i < od->n_router_ports; i++) {
        const struct nbrec_logical_router *lr
            = od->router_ports[i]->peer->od->nbr;

        lb = any_lb(lr->load_balancer, lr->n_load_balancer,
                    lr->load_balancer_group, lr->n_load_balancer_group);
        if (lb) {
            return xasprintf("switch %s has load balancer "UUID_FMT" (%s) "
                             "from router %s; turn off "
                             "install_ls_lb_from_router", ls->name,
                             UUID_ARGS(&lb->header_.uuid), lb->name, lr->name);
        }
    }
    return NULL;
}

static void
judge_ports(struct offload_switches *all,
            const struct nbrec_logical_switch *ls, struct verdicts *verdicts)
{
    const struct sset *nat_ports = get_nat_ports(all);

    for (size_t i = 0; i < ls->n_ports; i++) {
        const struct nbrec_logical_switch_port *port = ls->ports[i];

        if (sset_contains(nat_ports, port->name)) {
            sset_add(&verdicts->indirect.names, port->name);
            if (!strcmp(port->type, "virtual")) {
                const char *list = smap_get_def(&port->options,
                                                "virtual-parents", "");
                struct sset parents;
                const char *parent;

                sset_from_delimited_string(&parents, list, ", ");
                SSET_FOR_EACH (parent, &parents) {
                    sset_add(&verdicts->indirect.names, parent);
                }
                sset_destroy(&parents);
            }
        }
    }
}

static bool
port_set_contains(const struct port_set *set, const char *port)
{
    return set->all || sset_contains(&set->names, port);
}

/* Adds the ports that the rule with 'hazard' can apply to. */
static void
port_set_add_scope(struct port_set *set, const struct offload_hazard *hazard,
                   const struct ls_port_group *groups)
{
    if (hazard->port) {
        sset_add(&set->names, hazard->port);
    } else if (hazard->group) {
        const struct sset *ports = offload_group_ports(groups, hazard->group);
        const char *port;

        if (ports) {
            SSET_FOR_EACH (port, ports) {
                sset_add(&set->names, port);
            }
        }
    } else {
        set->all = true;
    }
}

static bool
is_hazardous(const struct offload_hazard *hazard)
{
    return (hazard->ct_symbol || hazard->reads_metadata
            || !sset_is_empty(&hazard->terms));
}

static void
add_rule(struct verdicts *verdicts, const struct ls_port_group *groups,
         const struct offload_hazard *hazard, const struct ovsdb_idl_row *row,
         const char *direction, const char *match)
{
    if (verdicts->n_rules == verdicts->allocated_rules) {
        verdicts->rules = x2nrealloc(verdicts->rules,
                                     &verdicts->allocated_rules,
                                     sizeof *verdicts->rules);
    }
    verdicts->rules[verdicts->n_rules++] = (struct offload_rule) {
        .table = row->table->class_->name,
        .uuid = row->uuid,
        .to_lport = !strcmp(direction, "to-lport"),
        .match = xstrdup(match),
    };
    verdicts->has_terms |= !sset_is_empty(&hazard->terms);
    port_set_add_scope(&verdicts->concerned, hazard, groups);
}

static void
judge_acls(struct offload_switches *all, const struct ls_port_group *groups,
           struct nbrec_acl **acls, size_t n_acls, struct verdicts *verdicts)
{
    for (size_t i = 0; i < n_acls; i++) {
        const struct nbrec_acl *acl = acls[i];
        const struct offload_hazard *hazard = get_hazard(all, acl);

        if (is_hazardous(hazard)) {
            add_rule(verdicts, groups, hazard, &acl->header_, acl->direction,
                     acl->match);
        }
        verdicts->stateful |= !strcmp(acl->action, "allow-related");
        if (!strcmp(acl->action, "allow-stateless")
            && !strcmp(acl->direction, "from-lport")) {
            port_set_add_scope(&verdicts->stateless, hazard, groups);
        }
    }
}

static void
judge_qos(const struct nbrec_logical_switch *ls,
          const struct ls_port_group *groups, struct verdicts *verdicts)
{
    for (size_t i = 0; i < ls->n_qos_rules; i++) {
        const struct nbrec_qos *qos = ls->qos_rules[i];
        struct offload_hazard hazard;

        offload_hazard_init(&hazard, qos->match,
                            !strcmp(qos->direction, "to-lport"));
        if (is_hazardous(&hazard)) {
            add_rule(verdicts, groups, &hazard, &qos->header_, qos->direction,
                     qos->match);

            /* A frontend that forwards a packet does so as itself. */
            verdicts->indirect.all = true;
        }
        offload_hazard_destroy(&hazard);
    }
}

static void
verdicts_init(struct verdicts *verdicts, struct offload_switches *all,
              const struct uuid *uuid)
{
    const struct ovn_datapath *od = ovn_datapath_find(all->datapaths, uuid);

    memset(verdicts, 0, sizeof *verdicts);
    sset_init(&verdicts->indirect.names);
    sset_init(&verdicts->stateless.names);
    sset_init(&verdicts->concerned.names);
    simap_init(&verdicts->n_large_groups);
    if (!od) {
        return;
    }

    verdicts->refusal = judge_lbs(all, od);
    judge_ports(all, od->nbs, verdicts);
    verdicts->indirect.all = offload_reaches_provider(od);

    /* A group's ACLs are in force on the whole of each member's switch. */
    const struct ls_port_group *groups
        = ls_port_group_table_find(all->port_groups, od->nbs);
    judge_qos(od->nbs, groups, verdicts);
    judge_acls(all, groups, od->nbs->acls, od->nbs->n_acls, verdicts);
    if (groups) {
        const struct ls_port_group_record *group;

        HMAP_FOR_EACH (group, key_node, &groups->nb_pgs) {
            judge_acls(all, groups, group->nb_pg->acls, group->nb_pg->n_acls,
                       verdicts);
            if (offload_group_is_large(group->nb_pg)) {
                const char *port;

                SSET_FOR_EACH (port, &group->ports) {
                    simap_increase(&verdicts->n_large_groups, port, 1);
                }
            }
        }
    }
}

static void
verdicts_destroy(struct verdicts *verdicts)
{
    free(verdicts->refusal);
    for (size_t i = 0; i < verdicts->n_rules; i++) {
        free(verdicts->rules[i].match);
    }
    free(verdicts->rules);
    sset_destroy(&verdicts->indirect.names);
    sset_destroy(&verdicts->stateless.names);
    sset_destroy(&verdicts->concerned.names);
    simap_destroy(&verdicts->n_large_groups);
}

static bool
verdicts_is_stateless(const struct verdicts *verdicts, const char *port)
{
    return (!verdicts->stateful
            || port_set_contains(&verdicts->stateless, port));
}

static struct offload_switch *
find_switch(const struct offload_switches *all, const struct uuid *uuid)
{
    struct offload_switch *sw;

    HMAP_FOR_EACH_WITH_HASH (sw, node, uuid_hash(uuid), &all->switches) {
        if (uuid_equals(&sw->uuid, uuid)) {
            return sw;
        }
    }
    return NULL;
}

void
offload_switches_init(struct offload_switches *all)
{
    memset(all, 0, sizeof *all);
    hmap_init(&all->switches);
    hmap_init(&all->acls);
    sset_init(&all->nat_ports);
}

/* Every port must have been detached. */
void
offload_switches_destroy(struct offload_switches *all)
{
    if (all) {
        hmap_destroy(&all->switches);
        hmap_destroy(&all->acls);
        sset_destroy(&all->nat_ports);
    }
}

/* Starts to follow 'ls' for 'port', unless it is followed already. */
struct offload_switch *
offload_switch_attach(struct offload_switches *all,
                      const struct nbrec_logical_switch *ls, const char *port)
{
    struct offload_switch *sw = find_switch(all, &ls->header_.uuid);

    if (!sw) {
        sw = xzalloc(sizeof *sw);
        sw->uuid = ls->header_.uuid;
        sset_init(&sw->ports);
        verdicts_init(&sw->verdicts, all, &sw->uuid);
        hmap_insert(&all->switches, &sw->node, uuid_hash(&sw->uuid));
    }
    sset_add(&sw->ports, port);
    return sw;
}

/* Undoes offload_switch_attach().  'sw' may be NULL. */
void
offload_switch_detach(struct offload_switches *all, struct offload_switch *sw,
                      const char *port)
{
    if (sw && sset_find_and_delete(&sw->ports, port)
        && sset_is_empty(&sw->ports)) {
        hmap_remove(&all->switches, &sw->node);
        sset_destroy(&sw->ports);
        verdicts_destroy(&sw->verdicts);
        free(sw);

        /* The client need not report changes while nothing is followed. */
        if (hmap_is_empty(&all->switches)) {
            offload_switches_forget(all);
        }
    }
}

/* Initializes 'terms' for 'port', which is on 'backend' unless that is NULL.
 * 'sw' may be NULL too. */
void
offload_switch_judge(const struct offload_switches *all,
                     const struct offload_switch *sw, const char *port,
                     const struct sbrec_chassis *backend,
                     struct offload_terms *terms)
{
    const struct ovn_datapath *od
        = sw ? ovn_datapath_find(all->datapaths, &sw->uuid) : NULL;
    struct offload_terms_input input = {
        .port = port,
        .backend = backend,
        .nb = all->nb,
        .binding_by_name = all->binding_by_name,
    };

    if (od) {
        input.rules = sw->verdicts.rules;
        input.n_rules = sw->verdicts.n_rules;
        input.groups = ls_port_group_table_find(all->port_groups, od->nbs);
    }
    offload_terms_init(terms, &input);
    if (sw && sw->verdicts.refusal) {
        free(terms->refusal);
        terms->refusal = xstrdup(sw->verdicts.refusal);
    }
}

/* Does what offload_tags_request() does, for 'port' of 'sw'. */
void
offload_switch_tag(const struct offload_switches *all,
                   const struct offload_switch *sw, const char *port,
                   bool in_use, struct sset *large_groups)
{
    const struct ovn_datapath *od = ovn_datapath_find(all->datapaths,
                                                      &sw->uuid);

    if (od) {
        offload_tags_request(
            od->sb, ls_port_group_table_find(all->port_groups, od->nbs), port,
            in_use, large_groups);
    }
}

/* Returns true if frontends may forward the outbound packets of 'port'. */
bool
offload_switch_is_direct(const struct offload_switch *sw, const char *port)
{
    return !port_set_contains(&sw->verdicts.indirect, port);
}

/* Returns true if outbound IP packets of 'port' may skip conntrack. */
bool
offload_switch_is_stateless(const struct offload_switch *sw, const char *port)
{
    return verdicts_is_stateless(&sw->verdicts, port);
}

/* The switches that have 'acl' must be reported too. */
void
offload_switches_acl_changed(struct offload_switches *all,
                             const struct nbrec_acl *acl)
{
    struct known_acl *known = find_acl(all, &acl->header_.uuid);

    if (known) {
        forget_acl(all, known);
    }
}

void
offload_switches_nat_changed(struct offload_switches *all)
{
    if (all->nat_ports_valid) {
        sset_clear(&all->nat_ports);
        all->nat_ports_valid = false;
        offload_switches_all_changed(all);
    }
}

void
offload_switches_one_changed(struct offload_switches *all,
                             const struct uuid *uuid)
{
    struct offload_switch *sw = find_switch(all, uuid);

    if (sw) {
        sw->stale = true;
    }
}

void
offload_switches_all_changed(struct offload_switches *all)
{
    struct offload_switch *sw;

    HMAP_FOR_EACH (sw, node, &all->switches) {
        sw->stale = true;
    }
}

/* For when changes may have gone unreported. */
void
offload_switches_forget(struct offload_switches *all)
{
    struct known_acl *known;

    HMAP_FOR_EACH_SAFE (known, node, &all->acls) {
        forget_acl(all, known);
    }
    offload_switches_nat_changed(all);
    offload_switches_all_changed(all);
}

static void
refresh_switch(struct offload_switches *all, struct offload_switch *sw,
               struct sset *dirty)
{
    const struct verdicts *new = &sw->verdicts;
    struct verdicts old = sw->verdicts;
    const char *port;

    hmap_moved(&old.indirect.names.map);
    hmap_moved(&old.stateless.names.map);
    hmap_moved(&old.concerned.names.map);
    hmap_moved(&old.n_large_groups.map);
    verdicts_init(&sw->verdicts, all, &sw->uuid);
    sw->stale = false;

    SSET_FOR_EACH (port, &sw->ports) {
        if (!nullable_string_is_equal(old.refusal, new->refusal)
            || (simap_get(&old.n_large_groups, port)
                != simap_get(&new->n_large_groups, port))
            || old.has_terms || port_set_contains(&old.concerned, port)
            || port_set_contains(&new->concerned, port)
            || (verdicts_is_stateless(&old, port)
                != verdicts_is_stateless(new, port))
            || (port_set_contains(&old.indirect, port)
                != port_set_contains(&new->indirect, port))) {
            sset_add(dirty, port);
        }
    }
    verdicts_destroy(&old);
}

/* Takes in the reported changes, and adds to 'dirty' the ports that they
 * matter to. */
void
offload_switches_refresh(struct offload_switches *all, struct sset *dirty)
{
    struct offload_switch *sw;
    const char *port;

    HMAP_FOR_EACH (sw, node, &all->switches) {
        if (sw->stale) {
            refresh_switch(all, sw, dirty);
        }

        /* Terms depend on the bindings of other ports, and on much else. */
        if (sw->verdicts.has_terms) {
            SSET_FOR_EACH (port, &sw->ports) {
                sset_add(dirty, port);
            }
        }
    }
}
