/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_EN_OFFLOAD_H
#define SPILLWAY_NORTHD_EN_OFFLOAD_H 1

struct engine_node;

struct engine_node *en_offload_connect(struct engine_node *const inputs[]);

#endif /* spillway/northd/en-offload.h */
