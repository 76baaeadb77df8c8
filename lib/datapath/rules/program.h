/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PROGRAM_H
#define SPILLWAY_PROGRAM_H 1

/* OpenFlow tables, compiled for the packets in one scope.
 *
 * The rules of a table that have the same residual (all of the match but
 * addresses and ports) form a context, and those among them with the same
 * priority and actions a class.  A packet's signature has a digit for each
 * context: the best class that its addresses and ports match.  So two packets
 * with the same signature, which match the same residuals, get the same
 * actions. */

#include "spillway/rules/reduce.h"

#define RULES_N_TABLES 256

struct rules_program *rules_program_create(struct pattern scope, bool ipv6);
const char *rules_program_add_table(struct rules_program *, uint8_t table_id,
                                    const struct rules_flow[], size_t n);
void rules_program_destroy(struct rules_program *);

struct rules_program_stats {
    size_t n_flows;
    size_t n_rules;
    size_t bytes;
};

struct rules_program_stats rules_program_stats(const struct rules_program *);

void rules_program_sign(const struct rules_program *, matcher_lookup_func *,
                        const struct rules_key[], size_t n,
                        uint32_t signatures[]);

/* What a lookup in a table will find. */
struct rules_outcome {
    int priority;               /* -1 for nothing. */
    uint32_t actions_hash;      /* From hash_bytes(), with basis 0. */
};

bool rules_program_explain(const struct rules_program *, uint8_t table_id,
                           uint32_t signature, const struct flow *,
                           struct flow *masks, struct rules_outcome *);

#endif /* spillway/rules/program.h */
