/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/lib/offload.h"

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "northd/northd.h"
#include "util.h"

static const char *const state_names[] = {
    [OFFLOAD_LOCAL] = "local",
    [OFFLOAD_PREPARING] = "preparing",
    [OFFLOAD_DUAL_RUNNING] = "dual-running",
    [OFFLOAD_OFFLOADED] = "offloaded",
    [OFFLOAD_FALLING_BACK] = "falling-back",
    [OFFLOAD_REFUSED] = "refused",
};

const char *
offload_state_to_string(enum offload_state state)
{
    return state_names[state];
}

/* Stores the state named 's' in '*state', or returns false if there is
 * none. */
bool
offload_state_from_string(const char *s, enum offload_state *state)
{
    for (size_t i = 0; i < ARRAY_SIZE(state_names); i++) {
        if (!strcmp(s, state_names[i])) {
            *state = i;
            return true;
        }
    }
    return false;
}

/* Returns the one that counts of two policies for one port; 'a' may be NULL.
 *
 * The schema cannot rule out duplicates: with a unique index, deleting two
 * ports at once would leave two empty references, and fail. */
const struct nbrec_offload_policy *
offload_policy_prefer(const struct nbrec_offload_policy *a,
                      const struct nbrec_offload_policy *b)
{
    return (a && uuid_compare_3way(&a->header_.uuid, &b->header_.uuid) < 0
            ? a : b);
}

/* Returns how many frontends 'policy' asks for. */
int
offload_policy_n_frontends(const struct nbrec_offload_policy *policy)
{
    return (policy->n_frontends ? policy->frontends[0]
            : OFFLOAD_DEFAULT_FRONTENDS);
}

/* Returns true if 'lflow', on a switch, is in a stage that ACLs add to. */
bool
offload_lflow_is_acl(const struct sbrec_logical_flow *lflow)
{
    int64_t table = lflow->table_id;

    return (!strcmp(lflow->pipeline, "ingress")
            ? (table == ovn_stage_get_table(S_SWITCH_IN_PRE_ACL)
               || table == ovn_stage_get_table(S_SWITCH_IN_ACL_EVAL)
               || table == ovn_stage_get_table(S_SWITCH_IN_ACL_AFTER_LB_EVAL))
            : (table == ovn_stage_get_table(S_SWITCH_OUT_PRE_ACL)
               || table == ovn_stage_get_table(S_SWITCH_OUT_ACL_EVAL)));
}
