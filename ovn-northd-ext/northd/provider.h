/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_PROVIDER_H
#define SPILLWAY_NORTHD_PROVIDER_H 1

#include <stdbool.h>

struct ovn_datapath;
struct ovsdb_idl;

bool offload_reaches_provider(const struct ovn_datapath *);
bool offload_provider_paths_changed(const struct ovsdb_idl *nb);

#endif /* spillway/northd/provider.h */
