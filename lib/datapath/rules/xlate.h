/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_RULES_XLATE_H
#define SPILLWAY_RULES_XLATE_H 1

/* Lets a megaflow match a packet's signature in place of its addresses and
 * ports.  Verdicts always come from the real OpenFlow lookups: all that this
 * decides is which other packets share them. */

#include <stdbool.h>
#include <stdint.h>

struct flow;
struct ofproto_dpif;
struct xlate_ext;

struct rules_xlate *rules_xlate_start(const struct xlate_ext *, uint32_t port,
                                      bool outbound);
bool rules_xlate_lookup(struct rules_xlate *, const struct ofproto_dpif *,
                        uint8_t table_id);
void rules_xlate_finish(struct rules_xlate *);

#endif /* spillway/rules/xlate.h */
