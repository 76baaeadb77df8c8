/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/epoch.h"

#include <limits.h>

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"

/* Each new epoch costs every backend and frontend a flow for each port. */
#define PAUSE_MSEC 5000

void
offload_epoch_note_changes(struct offload_epoch *epoch,
                           const struct ovsdb_idl *nb)
{
    epoch->behind |= (nbrec_acl_track_get_first(nb)
                      || nbrec_address_set_track_get_first(nb)
                      || nbrec_port_group_track_get_first(nb)
                      || nbrec_logical_switch_track_get_first(nb)
                      || nbrec_chassis_template_var_track_get_first(nb));
}

void
offload_epoch_run(struct offload_epoch *epoch, struct ovsdb_idl_txn *sb_txn,
                  long long int now)
{
    const struct ovsdb_idl *sb = ovsdb_idl_txn_get_idl(sb_txn);
    const struct sbrec_offload_epoch *row = sbrec_offload_epoch_first(sb);

    if (!sbrec_offload_first(sb)) {
        if (row) {
            sbrec_offload_epoch_delete(row);
        }
        epoch->behind = false;
    } else if (!row) {
        sbrec_offload_epoch_set_epoch(sbrec_offload_epoch_insert(sb_txn), 1);
    } else if (now >= offload_epoch_next_deadline(epoch)) {
        sbrec_offload_epoch_set_epoch(row, row->epoch + 1);
        epoch->behind = false;
        epoch->not_before = now + PAUSE_MSEC;
    }
}

long long int
offload_epoch_next_deadline(const struct offload_epoch *epoch)
{
    return epoch->behind ? epoch->not_before : LLONG_MAX;
}
