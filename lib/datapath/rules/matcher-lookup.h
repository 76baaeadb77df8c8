/* SPDX-License-Identifier: Apache-2.0 */

/* Defines a matcher_lookup_func.  Included once for each variant, with:
 *
 *     LOOKUP_NAME      The function's name.
 *     LOOKUP_BYTES     The size of a vector register, from 4 to 64.
 *     LOOKUP_TARGET    An attribute that selects the instruction set. */

#include "spillway/rules/matcher-private.h"

static void LOOKUP_TARGET
LOOKUP_NAME(const struct matcher *m, const struct rules_key keys[], size_t n,
            uint32_t results[])
{
    typedef int32_t vector
        __attribute__((vector_size(LOOKUP_BYTES), may_alias));
    enum {
        LANES = LOOKUP_BYTES / sizeof(int32_t),
        PARTS = NODE_KEYS / LANES,      /* Of a node, or of rule_bits. */
    };
    static const union {
        int32_t all[NODE_KEYS];
        vector first;
    } lanes = { { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 } };

    memset(results, 0, n * sizeof *results);
    for (size_t b = 0; b < m->n_blocks; b++) {
        const struct block *block = &m->blocks[b];

        for (size_t i = 0; i < n; i++) {
            union {
                vector parts[PARTS];
                struct rule_bits bits;
            } hits;

            if (!block_matters(m, block, &keys[i], results[i])) {
                continue;
            }

            memset(&hits, 0xff, sizeof hits);
            for (int a = 0; a < block->n_axes; a++) {
                const struct axis *axis = &block->axes[a];
                rules_value value = keys[i].fields[axis->field];
                size_t at = axis->wide ? axis_search_wide(axis, value) : 0;
                const vector *line;

                /* Counts the keys of a node that are less than the value. */
                for (int level = axis->n_levels; level--;) {
                    vector less = { 0 };

                    line = (const void *) &axis->levels[level][at * NODE_KEYS];
#pragma GCC unroll 16
                    for (int p = 0; p < PARTS; p++) {
                        less -= line[p] < tree_key(value);
                    }
#pragma GCC unroll 4
                    for (int step = 1; step < LANES; step *= 2) {
                        less += __builtin_shuffle(less, lanes.first ^ step);
                    }
                    at = at * NODE_KEYS + less[0];
                }

                line = (const void *) &axis->vectors[axis->vector_of[at]];
#pragma GCC unroll 16
                for (int p = 0; p < PARTS; p++) {
                    hits.parts[p] &= line[p];
                }
            }
            results[i] = block_result(m, block, &hits.bits, results[i]);
        }
    }
}

#undef LOOKUP_NAME
#undef LOOKUP_BYTES
#undef LOOKUP_TARGET
