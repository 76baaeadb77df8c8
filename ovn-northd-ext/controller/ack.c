/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/ack.h"

#include "lib/ovn-sb-idl.h"
#include "spillway/controller/datapath.h"
#include "spillway/controller/plan.h"
#include "spillway/lib/offload.h"

static void
write_ack(const struct sbrec_offload_ack *ack, const struct port_plan *plan)
{
    const char *ready[OFFLOAD_MAX_CHASSIS], *down[OFFLOAD_MAX_CHASSIS];
    const char *stale[OFFLOAD_MAX_CHASSIS];
    size_t n_ready = 0, n_down = 0, n_stale = 0;

    for (size_t i = 0; i < plan->n_members; i++) {
        const struct remote_fe_member *member = &plan->members[i];

        if (port_plan_member_is_down(plan, member)) {
            down[n_down++] = member->name;
        } else if (!port_plan_member_serves(member)) {
            continue;
        } else if (offload_datapath_reports(plan->id, "ready", member->name)) {
            ready[n_ready++] = member->name;
        } else if (offload_datapath_reports(plan->id, "stale", member->name)) {
            stale[n_stale++] = member->name;
        }
    }

    /* The IDL sends only the columns that differ. */
    sbrec_offload_ack_set_seq_num(ack, plan->seq_num);
    sbrec_offload_ack_set_ready(ack, ready, n_ready);
    sbrec_offload_ack_set_stale(ack, stale, n_stale);
    sbrec_offload_ack_set_down(ack, down, n_down);
}

void
offload_ack_run(struct ovsdb_idl_txn *txn, const char *chassis_name,
                uint64_t installed_generation)
{
    struct shash acks = SHASH_INITIALIZER(&acks);
    const struct sbrec_offload_ack *ack;
    struct shash_node *node;
    char key[32];

    SBREC_OFFLOAD_ACK_FOR_EACH (ack, ovsdb_idl_txn_get_idl(txn)) {
        if (!strcmp(ack->chassis_name, chassis_name)) {
            snprintf(key, sizeof key, "%"PRId64, ack->tunnel_key);
            shash_add(&acks, key, ack);
        }
    }

    SHASH_FOR_EACH (node, &offload_plan.ports) {
        const struct port_plan *plan = node->data;

        if (!(plan->roles & REMOTE_FE_F_BACKEND)) {
            continue;
        }

        snprintf(key, sizeof key, "%"PRIu32, plan->id);
        ack = shash_find_and_delete(&acks, key);
        if (plan->generation <= installed_generation) {
            if (!ack) {
                ack = sbrec_offload_ack_insert(txn);
                sbrec_offload_ack_set_chassis_name(ack, chassis_name);
                sbrec_offload_ack_set_tunnel_key(ack, plan->id);
            }
            write_ack(ack, plan);
        }
    }

    SHASH_FOR_EACH (node, &acks) {
        sbrec_offload_ack_delete(node->data);
    }
    shash_destroy(&acks);
}
