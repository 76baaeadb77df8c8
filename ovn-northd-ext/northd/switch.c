/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/switch.h"

#include "lib/ovn-nb-idl.h"
#include "northd/en-port-group.h"
#include "northd/northd.h"
#include "spillway/northd/acl.h"
#include "spillway/northd/provider.h"
#include "util.h"

struct verdicts {
    char *refusal;              /* For every port, or NULL. */
    struct smap refusals;       /* For single ports, by name. */
    struct sset indirect;       /* Ports that only their chassis forwards. */

    bool stateful;              /* Does the switch use conntrack at all? */
    bool all_stateless;         /* May any port's packets skip it? */
    struct sset stateless;      /* Else, the ports whose packets may. */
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
        offload_hazard_init(&known->hazard, acl);
        hmap_insert(&all->acls, &known->node, uuid_hash(&known->uuid));
    }
    return &known->hazard;
}

static const struct sset *
get_nat_ports(struct offload_switches *all)
{
    if (!all->nat_ports_valid) {
        const struct nbrec_nat *nat;

        NBREC_NAT_TABLE_FOR_EACH (nat, all->nats) {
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
            sset_add(&verdicts->indirect, port->name);
            if (!strcmp(port->type, "virtual")) {
                const char *list = smap_get_def(&port->options,
                                                "virtual-parents", "");
                struct sset parents;
                const char *parent;

                sset_from_delimited_string(&parents, list, ", ");
                SSET_FOR_EACH (parent, &parents) {
                    sset_add(&verdicts->indirect, parent);
                }
                sset_destroy(&parents);
            }
        }
    }
}

static void
apply_to_port(const struct offload_hazard *hazard, const char *port,
              struct verdicts *verdicts)
{
    if (hazard->reason) {
        smap_add_once(&verdicts->refusals, port, hazard->reason);
    }
    if (hazard->stateless) {
        sset_add(&verdicts->stateless, port);
    }
}

/* Applies 'hazard' to the ports of its group, if that is among 'groups', which
 * may be NULL. */
static void
apply_to_group(const struct offload_hazard *hazard,
               const struct ls_port_group *groups, struct verdicts *verdicts)
{
    const struct ls_port_group_record *group;
    const char *port;

    if (!groups) {
        return;
    }
    HMAP_FOR_EACH (group, key_node, &groups->nb_pgs) {
        if (!strcmp(group->nb_pg->name, hazard->group)) {
            SSET_FOR_EACH (port, &group->ports) {
                apply_to_port(hazard, port, verdicts);
            }
        }
    }
}

static void
judge_acls(struct offload_switches *all, const struct ls_port_group *groups,
           struct nbrec_acl **acls, size_t n_acls, struct verdicts *verdicts)
{
    for (size_t i = 0; i < n_acls && !verdicts->refusal; i++) {
        const struct offload_hazard *hazard = get_hazard(all, acls[i]);

        verdicts->stateful |= !strcmp(acls[i]->action, "allow-related");
        if (hazard->port) {
            apply_to_port(hazard, hazard->port, verdicts);
        } else if (hazard->group) {
            apply_to_group(hazard, groups, verdicts);
        } else {
            verdicts->refusal = nullable_xstrdup(hazard->reason);
            verdicts->all_stateless |= hazard->stateless;
        }
    }
}

static void
verdicts_init(struct verdicts *verdicts, struct offload_switches *all,
              const struct uuid *uuid)
{
    const struct ovn_datapath *od = ovn_datapath_find(all->datapaths, uuid);

    verdicts->refusal = NULL;
    smap_init(&verdicts->refusals);
    sset_init(&verdicts->indirect);
    verdicts->stateful = verdicts->all_stateless = false;
    sset_init(&verdicts->stateless);
    if (!od) {
        return;
    }

    verdicts->refusal = judge_lbs(all, od);
    judge_ports(all, od->nbs, verdicts);
    if (offload_reaches_provider(od)) {
        for (size_t i = 0; i < od->nbs->n_ports; i++) {
            sset_add(&verdicts->indirect, od->nbs->ports[i]->name);
        }
    }

    /* A group's ACLs are in force on the whole of each member's switch. */
    const struct ls_port_group *groups
        = ls_port_group_table_find(all->port_groups, od->nbs);
    judge_acls(all, groups, od->nbs->acls, od->nbs->n_acls, verdicts);
    if (groups) {
        const struct ls_port_group_record *group;

        HMAP_FOR_EACH (group, key_node, &groups->nb_pgs) {
            judge_acls(all, groups, group->nb_pg->acls, group->nb_pg->n_acls,
                       verdicts);
        }
    }
}

static void
verdicts_destroy(struct verdicts *verdicts)
{
    free(verdicts->refusal);
    smap_destroy(&verdicts->refusals);
    sset_destroy(&verdicts->indirect);
    sset_destroy(&verdicts->stateless);
}

static bool
verdicts_is_stateless(const struct verdicts *verdicts, const char *port)
{
    return (!verdicts->stateful || verdicts->all_stateless
            || sset_contains(&verdicts->stateless, port));
}

static const char *
verdicts_get_refusal(const struct verdicts *verdicts, const char *port)
{
    return (verdicts->refusal ? verdicts->refusal
            : smap_get(&verdicts->refusals, port));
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

/* Returns why 'port' must not be offloaded, or NULL. */
const char *
offload_switch_get_refusal(const struct offload_switch *sw, const char *port)
{
    return verdicts_get_refusal(&sw->verdicts, port);
}

/* Returns true if frontends may forward the outbound packets of 'port'. */
bool
offload_switch_is_direct(const struct offload_switch *sw, const char *port)
{
    return !sset_contains(&sw->verdicts.indirect, port);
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

/* Takes in the reported changes, and adds to 'dirty' the ports that they
 * matter to. */
void
offload_switches_refresh(struct offload_switches *all, struct sset *dirty)
{
    struct offload_switch *sw;

    HMAP_FOR_EACH (sw, node, &all->switches) {
        if (!sw->stale) {
            continue;
        }

        struct verdicts old = sw->verdicts;
        hmap_moved(&old.refusals.map);
        hmap_moved(&old.indirect.map);
        hmap_moved(&old.stateless.map);
        verdicts_init(&sw->verdicts, all, &sw->uuid);
        sw->stale = false;

        const char *port;
        SSET_FOR_EACH (port, &sw->ports) {
            if (!nullable_string_is_equal(verdicts_get_refusal(&old, port),
                                          offload_switch_get_refusal(sw, port))
                || (verdicts_is_stateless(&old, port)
                    != offload_switch_is_stateless(sw, port))
                || (sset_contains(&old.indirect, port)
                    != sset_contains(&sw->verdicts.indirect, port))) {
                sset_add(dirty, port);
            }
        }
        verdicts_destroy(&old);
    }
}
