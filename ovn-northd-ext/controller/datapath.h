/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CONTROLLER_DATAPATH_H
#define SPILLWAY_CONTROLLER_DATAPATH_H 1

/* What the local ovs-vswitchd can do and has seen, from its database. */

#include <stdbool.h>
#include <stdint.h>

struct ovsrec_bridge;
struct ovsrec_datapath;
struct ovsrec_open_vswitch;
struct smap;
struct sset;

bool offload_datapath_update(const struct ovsrec_open_vswitch *,
                             const struct ovsrec_bridge *br_int);
bool offload_datapath_is_capable(void);
bool offload_datapath_reports(uint32_t id, const char *state,
                              const char *chassis);
void offload_datapath_destroy(void);

/* For chassis.c: our keys in the Chassis row's other_config. */
bool offload_chassis_config_is_capable(const struct smap *other_config);
void offload_chassis_config_keys(struct sset *);
bool offload_chassis_config_changed(const struct smap *other_config);
void offload_chassis_config_build(struct smap *other_config);

#endif /* spillway/controller/datapath.h */
