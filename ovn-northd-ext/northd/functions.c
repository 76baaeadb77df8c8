/* SPDX-License-Identifier: Apache-2.0 */

/* Stateful functions that an ACL switches on for the sessions that it opens.
 *
 * They are ordinary logical flows that keep their state in the session's mark
 * and label.  So they are the same on the stock path and on a frontend, whose
 * commit is the notification that takes the state to the backend. */

#include <config.h>

#include "spillway/northd/functions.h"

#include "lib/ovn-nb-idl.h"
#include "northd/lflow-mgr.h"
#include "northd/northd.h"
#include "openvswitch/dynamic-string.h"
#include "spillway/lib/acl-options.h"
#include "spillway/session/counters.h"

/* At the far end of the registers and bits that OVN fills from the start. */
#define REGBIT_COUNT "reg0[31]"
#define REGBIT_RECORD_SENDER "reg0[30]"
#define MARK_COUNTED "ct_mark["OVS_STRINGIZE(SESSION_COUNTED_BIT)"]"
#define MARK_HAS_SENDER "ct_mark[14]"

/* Only routers use it, in zones of their own. */
#define LABEL_SENDER "ct_label.ecmp_reply_eth"

/* Above OVN's commits. */
#define PRIO_COUNT 110
#define PRIO_RECORD_SENDER 111
#define PRIO_REPLY 112

/* Adds a flow that commits 'assignments' if 'regbit' is set, and then runs the
 * stage again for OVN's own commit.  It has to wait for that stage, because a
 * later ACL may still deny the packet. */
static void
add_commit(struct lflow_table *lflows, const struct ovn_datapath *od,
           bool ingress, uint16_t priority, const char *regbit,
           const char *assignments, struct lflow_ref *lflow_ref)
{
    enum ovn_stage stage = (ingress ? S_SWITCH_IN_STATEFUL
                                    : S_SWITCH_OUT_STATEFUL);
    char *match = xasprintf("ip && %s == 1", regbit);
    char *actions = xasprintf("ct_commit { %s }; %s = 0; "
                              "next(pipeline=%s,table=%d);",
                              assignments, regbit,
                              ingress ? "ingress" : "egress",
                              ovn_stage_get_table(stage));

    ovn_lflow_add(lflows, od, stage, priority, match, actions, lflow_ref);
    free(match);
    free(actions);
}

/* Adds the flows that the options of 'acl' need, and extends 'actions', which
 * are those of the ACL for a packet that opens a session. */
void
spillway_build_acl_functions(struct lflow_table *lflows,
                             const struct ovn_datapath *od,
                             const struct nbrec_acl *acl, struct ds *actions,
                             struct lflow_ref *lflow_ref)
{
    bool ingress = !strcmp(acl->direction, "from-lport");

    if (strcmp(acl->action, "allow-related")) {
        return;
    }

    if (smap_get_bool(&acl->options, ACL_COUNT_SESSIONS, false)) {
        ds_put_cstr(actions, REGBIT_COUNT" = 1; ");
        add_commit(lflows, od, ingress, PRIO_COUNT, REGBIT_COUNT,
                   MARK_COUNTED" = 1;", lflow_ref);
    }

    if (!ingress && smap_get_bool(&acl->options, ACL_REPLY_TO_SENDER, false)) {
        ds_put_cstr(actions, REGBIT_RECORD_SENDER" = 1; ");
        add_commit(lflows, od, ingress, PRIO_RECORD_SENDER,
                   REGBIT_RECORD_SENDER,
                   MARK_HAS_SENDER" = 1; "LABEL_SENDER" = eth.src;",
                   lflow_ref);
        ovn_lflow_add(lflows, od, S_SWITCH_IN_STATEFUL, PRIO_REPLY,
                      "ct.rpl && "MARK_HAS_SENDER" == 1",
                      "eth.dst = "LABEL_SENDER"; next;", lflow_ref);
    }
}
