/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_ACK_H
#define SPILLWAY_CONTROLLER_ACK_H 1

/* Tells ovn-northd, for each port of which this chassis is the backend, which
 * stage is installed and which frontends answer. */

#include <stdint.h>

struct ovsdb_idl_txn;

void offload_ack_run(struct ovsdb_idl_txn *, const char *chassis_name,
                     uint64_t installed_generation);

#endif /* spillway/controller/ack.h */
