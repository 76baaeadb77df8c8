/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_MATCHER_H
#define SPILLWAY_MATCHER_H 1

/* Finds the first rule of a list that a packet's addresses and ports match. */

#include <stdint.h>

#include "spillway/rules/ranges.h"

struct atom;

enum rules_field {
    RULES_SRC,
    RULES_DST,
    RULES_SRC_PORT,
    RULES_DST_PORT,
    N_RULES_FIELDS
};

struct rules_key {
    rules_value fields[N_RULES_FIELDS];
};

static inline int
rules_field_bits(enum rules_field field, bool ipv6)
{
    return field >= RULES_SRC_PORT ? 16 : ipv6 ? 128 : 32;
}

/* A list is in order of rank, and then of result. */
struct matcher_rule {
    const struct atom *sets[N_RULES_FIELDS];    /* Ranges; never empty. */
    uint32_t rank;
    uint32_t result;                            /* Not 0. */
};

struct matcher *matcher_create(const struct matcher_rule[], size_t n,
                               bool ipv6, uint32_t tie, size_t max_bytes);
void matcher_destroy(struct matcher *);
size_t matcher_bytes(const struct matcher *);

#define RULES_MAX_KEYS 32

/* Stores for each of at most RULES_MAX_KEYS keys the result of the first rule
 * that it matches, or 0.  Stores 'tie' instead if it also matches a rule of
 * the same rank with another result. */
typedef void matcher_lookup_func(const struct matcher *,
                                 const struct rules_key[], size_t n,
                                 uint32_t results[]);

/* The lookup, compiled for one instruction set. */
struct matcher_variant {
    const char *name;
    bool (*is_available)(void);
    matcher_lookup_func *lookup;
};

/* Fastest first.  The last one has no name. */
extern const struct matcher_variant matcher_variants[];

#endif /* spillway/rules/matcher.h */
