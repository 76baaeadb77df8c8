/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_VSWITCHD_H
#define SPILLWAY_VSWITCHD_H 1

/* Spillway's share of ovs-vswitchd's main loop. */

struct ovsrec_open_vswitch;

void spillway_init(void);
void spillway_configure(const struct ovsrec_open_vswitch *);
void spillway_run(void);
void spillway_wait(void);
void spillway_update_status(const struct ovsrec_open_vswitch *);
void spillway_exit(void);

#endif /* spillway/vswitchd.h */
