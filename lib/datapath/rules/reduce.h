/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_REDUCE_H
#define SPILLWAY_REDUCE_H 1

/* Turns the flows of an OpenFlow table back into the few rules that they were
 * expanded from, each an AND of one set of values for each field. */

#include "spillway/rules/matcher.h"
#include "spillway/rules/pattern.h"

struct hmap;
struct ofpact;

struct rules_flow {
    const struct minimatch *match;
    const struct ofpact *ofpacts;
    size_t ofpacts_len;
    int priority;
};

struct reduced_rule {
    const struct atom *sets[N_RULES_FIELDS];    /* Ranges; never empty. */
    const struct atom *residual;                /* A pattern for the rest. */

    /* NULL if the rule only covers what a conjunction might match. */
    const struct atom *actions;
    int priority;
};

const char *rules_reduce(const struct rules_flow[], size_t n,
                         struct pattern scope, bool ipv6, struct hmap *pool,
                         struct ofpbuf *rules);

#endif /* spillway/rules/reduce.h */
