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
        union {
            vector parts[PARTS];
            struct rule_bits bits;
        } hits[RULES_MAX_KEYS];
        uint8_t todo[RULES_MAX_KEYS];
        size_t n_todo = 0;

        for (size_t i = 0; i < n; i++) {
            todo[n_todo] = i;
            n_todo += block_matters(m, block, &keys[i], results[i]);
        }

        memset(hits, 0xff, n_todo * sizeof *hits);

        /* Each step is taken for all keys, so that their loads overlap. */
        for (int a = 0; a < block->n_axes; a++) {
            const struct axis *axis = &block->axes[a];
            int32_t values[RULES_MAX_KEYS];
            uint32_t at[RULES_MAX_KEYS];

            for (size_t i = 0; i < n_todo; i++) {
                rules_value value = keys[todo[i]].fields[axis->field];

                values[i] = tree_key(value);
                at[i] = axis->wide ? axis_search_wide(axis, value) : 0;
            }

            for (int level = axis->n_levels; level--;) {
                const vector *nodes = (const void *) axis->levels[level];

                /* Counts the keys of a node that are less than the value. */
                for (size_t i = 0; i < n_todo; i++) {
                    const vector *node = &nodes[(size_t) at[i] * PARTS];
                    vector less = { 0 };

#pragma GCC unroll 16
                    for (int p = 0; p < PARTS; p++) {
                        less -= node[p] < values[i];
                    }
#pragma GCC unroll 4
                    for (int step = 1; step < LANES; step *= 2) {
                        less += __builtin_shuffle(less, lanes.first ^ step);
                    }
                    at[i] = at[i] * NODE_KEYS + less[0];
                }
            }

            for (size_t i = 0; i < n_todo; i++) {
                const vector *bits
                    = (const void *) &axis->vectors[axis->vector_of[at[i]]];

#pragma GCC unroll 16
                for (int p = 0; p < PARTS; p++) {
                    hits[i].parts[p] &= bits[p];
                }
            }
        }

        for (size_t i = 0; i < n_todo; i++) {
            results[todo[i]] = block_result(m, block, &hits[i].bits,
                                            results[todo[i]]);
        }
    }
}

#undef LOOKUP_NAME
#undef LOOKUP_BYTES
#undef LOOKUP_TARGET
