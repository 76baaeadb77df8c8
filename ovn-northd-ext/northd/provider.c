/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/provider.h"

#include "hmapx.h"
#include "lib/ovn-nb-idl.h"
#include "northd/northd.h"

static void
visit(const struct ovn_port *op, struct hmapx *seen, struct hmapx *todo)
{
    /* Beyond a gateway, its chassis does the forwarding. */
    if (op->peer && !op->cr_port && !op->peer->od->is_gw_router
        && hmapx_add(seen, op->peer->od)) {
        hmapx_add(todo, op->peer->od);
    }
}

/* Returns true if the chassis of a port on switch 'start' may itself put the
 * port's packets on a provider network.  A frontend must leave those to the
 * backend: without the bridge mapping it would use a tunnel, for which a frame
 * may be too long, and would miss the machines outside OVN. */
bool
offload_reaches_provider(const struct ovn_datapath *start)
{
    struct hmapx seen = HMAPX_INITIALIZER(&seen);
    struct hmapx todo = HMAPX_INITIALIZER(&todo);
    const struct ovn_datapath *od = start;

    while (od && !od->n_localnet_ports) {
        const struct ovn_port *op;
        struct hmapx_node *next;

        HMAP_FOR_EACH (op, dp_node, &od->ports) {
            visit(op, &seen, &todo);
        }

        od = NULL;
        HMAPX_FOR_EACH (next, &todo) {
            od = next->data;
            hmapx_delete(&todo, next);
            break;
        }
    }
    hmapx_destroy(&seen);
    hmapx_destroy(&todo);
    return od != NULL;
}

/* Returns true if the changes tracked in 'nb' can alter that for any switch.
 * Those to VM ports, NAT and routes, which are the frequent ones, cannot. */
bool
offload_provider_paths_changed(const struct ovsdb_idl *nb)
{
    const struct nbrec_logical_switch_port *lsp;
    const struct nbrec_logical_router *lr;

    NBREC_LOGICAL_SWITCH_PORT_FOR_EACH_TRACKED (lsp, nb) {
        if (!strcmp(lsp->type, "localnet") || !strcmp(lsp->type, "router")
            || !strcmp(lsp->type, "switch")
            || (!nbrec_logical_switch_port_is_new(lsp)
                && nbrec_logical_switch_port_is_updated(
                       lsp, NBREC_LOGICAL_SWITCH_PORT_COL_TYPE))) {
            return true;
        }
    }
    NBREC_LOGICAL_ROUTER_FOR_EACH_TRACKED (lr, nb) {
        if (nbrec_logical_router_is_updated(
                lr, NBREC_LOGICAL_ROUTER_COL_OPTIONS)
            || nbrec_logical_router_is_updated(
                lr, NBREC_LOGICAL_ROUTER_COL_ENABLED)) {
            return true;
        }
    }
    return nbrec_logical_router_port_track_get_first(nb) != NULL;
}
