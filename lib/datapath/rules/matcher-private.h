/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_MATCHER_PRIVATE_H
#define SPILLWAY_MATCHER_PRIVATE_H 1

/* The rules' ranges cut each field into intervals, and each interval has a bit
 * vector of the rules that cover it.  A lookup finds the packet's interval in
 * each field and ANDs the vectors.
 *
 * That takes space quadratic in the number of rules, so they are taken in
 * blocks, each with as many as a cache line has bits. */

#include "spillway/rules/matcher.h"
#include "util.h"

#define BLOCK_RULES 512
#define BLOCK_WORDS (BLOCK_RULES / 64)

/* A node of the search tree also fills a cache line. */
#define NODE_KEYS 16
#define MAX_LEVELS 8

struct rule_bits {
    uint64_t words[BLOCK_WORDS];
};

/* One field of a block. */
struct axis {
    struct range bounds;        /* No rule matches outside. */
    enum rules_field field;

    /* The last value of each interval.  An IPv6 address has them in 'wide'.
     * Other fields have them in 'levels[0]', padded to whole nodes, and the
     * last value of each node in the next level. */
    size_t n_intervals;
    rules_value *wide;
    int n_levels;
    int32_t *levels[MAX_LEVELS];

    uint32_t *vector_of;        /* For each interval. */
    struct rule_bits *vectors;
};

struct block {
    int n_axes;                 /* At least 1. */
    struct axis axes[N_RULES_FIELDS];
    const uint32_t *results;    /* For each rule. */
};

struct matcher {
    size_t n_blocks;
    struct block *blocks;
    uint32_t *results;          /* For each rule. */
    uint32_t *ranks;            /* For each result, if there can be a tie. */
    uint32_t tie;
    size_t bytes;
};

/* Keeps the order.  Not every instruction set compares unsigned vectors. */
static inline int32_t
tree_key(uint32_t value)
{
    return value ^ UINT32_C(0x80000000);
}

static inline size_t
axis_search_wide(const struct axis *axis, rules_value value)
{
    size_t low = 0;

    for (size_t n = axis->n_intervals; n > 1; n -= n / 2) {
        low += (axis->wide[low + n / 2 - 1] < value) * (n / 2);
    }
    return low;
}

/* Returns true if 'block' can change a key's 'result' from earlier blocks. */
static inline bool
block_matters(const struct matcher *m, const struct block *block,
              const struct rules_key *key, uint32_t result)
{
    const struct axis *axis = &block->axes[0];
    bool open = !result;

    if (m->ranks && result && result != m->tie) {
        open = m->ranks[result] == m->ranks[block->results[0]];
    }

    /* Without a branch, which could not be predicted. */
    return open & (key->fields[axis->field] - axis->bounds.first
                   <= axis->bounds.last - axis->bounds.first);
}

/* Returns the new 'result' of a key that matches the rules in 'hits'. */
static inline uint32_t
block_result(const struct matcher *m, const struct block *block,
             const struct rule_bits *hits, uint32_t result)
{
    unsigned int used = 0;

#pragma GCC unroll 8
    for (int i = 0; i < BLOCK_WORDS; i++) {
        used |= (hits->words[i] != 0) << i;
    }

    for (; used; used = zero_rightmost_1bit(used)) {
        int i = raw_ctz(used);

        for (uint64_t word = hits->words[i]; word;
             word = zero_rightmost_1bit(word)) {
            uint32_t next = block->results[64 * i + raw_ctz(word)];

            if (!m->ranks) {
                return next;
            } else if (result && result != next) {
                return m->ranks[result] == m->ranks[next] ? m->tie : result;
            }
            result = next;
        }
    }
    return result;
}

#endif /* spillway/rules/matcher-private.h */
