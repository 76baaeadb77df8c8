/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_EPOCH_H
#define SPILLWAY_NORTHD_EPOCH_H 1

/* The southbound Offload_Epoch row, by which a backend tells that a frontend
 * has missed a change of the rules. */

#include <stdbool.h>

struct ovsdb_idl;
struct ovsdb_idl_txn;

/* Starts out zeroed. */
struct offload_epoch {
    bool behind;                /* Rules have changed since it was raised. */
    long long int not_before;   /* When it may be raised again. */
};

void offload_epoch_note_changes(struct offload_epoch *,
                                const struct ovsdb_idl *nb);
void offload_epoch_run(struct offload_epoch *, struct ovsdb_idl_txn *sb_txn,
                       long long int now);
long long int offload_epoch_next_deadline(const struct offload_epoch *);

#endif /* spillway/northd/epoch.h */
