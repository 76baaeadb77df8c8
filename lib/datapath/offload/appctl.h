/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_APPCTL_H
#define SPILLWAY_APPCTL_H 1

/* Registers the "ovs-appctl spillway/..." commands. */
void offload_appctl_init(void);

#endif /* spillway/offload/appctl.h */
