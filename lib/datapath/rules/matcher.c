/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/matcher.h"

#include "spillway/rules/array.h"
#include "spillway/rules/atom.h"
#include "spillway/rules/matcher-private.h"

#define LOOKUP_NAME lookup_scalar
#define LOOKUP_BYTES 4
#define LOOKUP_TARGET
#include "spillway/rules/matcher-lookup.h"

static bool
always(void)
{
    return true;
}

#ifdef __x86_64__
#define LOOKUP_NAME lookup_avx2
#define LOOKUP_BYTES 32
#define LOOKUP_TARGET __attribute__((target("avx2")))
#include "spillway/rules/matcher-lookup.h"

#define LOOKUP_NAME lookup_avx512
#define LOOKUP_BYTES 64
#define LOOKUP_TARGET __attribute__((target("avx512f")))
#include "spillway/rules/matcher-lookup.h"

static bool
has_avx2(void)
{
    return __builtin_cpu_supports("avx2");
}

static bool
has_avx512(void)
{
    return __builtin_cpu_supports("avx512f");
}
#elif defined __aarch64__
#define LOOKUP_NAME lookup_neon
#define LOOKUP_BYTES 16
#define LOOKUP_TARGET
#include "spillway/rules/matcher-lookup.h"
#endif

const struct matcher_variant matcher_variants[] = {
#ifdef __x86_64__
    { "avx512", has_avx512, lookup_avx512 },
    { "avx2", has_avx2, lookup_avx2 },
#elif defined __aarch64__
    { "neon", always, lookup_neon },
#endif
    { "scalar", always, lookup_scalar },
    { NULL, NULL, NULL },
};

/* Where some rules start or stop matching. */
struct edge {
    rules_value value;
    const struct rule_bits *rules;
};

static int
compare_edges(const void *a_, const void *b_)
{
    const struct edge *a = a_, *b = b_;

    return (a->value > b->value) - (a->value < b->value);
}

/* Appends to 'edges', in order, those of 'n' 'rules' in the field of 'axis',
 * and sets its bounds.  Rules with the same set share their edges, which
 * point into 'users'. */
static void
find_edges(struct axis *axis, const struct matcher_rule rules[], size_t n,
           rules_value max, struct rule_bits users[], struct ofpbuf *edges)
{
    axis->bounds = (struct range) { max, 0 };
    for (size_t i = 0; i < n; i++) {
        const struct atom *set = rules[i].sets[axis->field];
        const struct range *ranges = atom_data(set);
        size_t first = 0;

        while (rules[first].sets[axis->field] != set) {
            first++;
        }
        users[first].words[i / 64] |= UINT64_C(1) << i % 64;

        for (size_t j = 0; first == i && j < set->size / sizeof *ranges; j++) {
            struct edge pair[] = {
                { ranges[j].first, &users[i] },
                { ranges[j].last + 1, &users[i] },
            };

            array_append(edges, pair,
                         ranges[j].last == max ? sizeof *pair : sizeof pair);
            axis->bounds.first = MIN(axis->bounds.first, ranges[j].first);
            axis->bounds.last = MAX(axis->bounds.last, ranges[j].last);
        }
    }
    qsort(edges->data, edges->size / sizeof(struct edge), sizeof(struct edge),
          compare_edges);
}

/* Returns the tree's size in bytes. */
static size_t
build_tree(struct axis *axis, const rules_value lasts[])
{
    size_t n = axis->n_intervals, step = 1, bytes = 0;

    do {
        size_t padded = ROUND_UP(DIV_ROUND_UP(n, step), NODE_KEYS);
        int32_t *keys = xmalloc_cacheline(padded * sizeof *keys);

        for (size_t i = 0; i < padded; i++) {
            keys[i] = tree_key(lasts[MIN((i + 1) * step, n) - 1]);
        }
        axis->levels[axis->n_levels++] = keys;
        bytes += padded * sizeof *keys;
        step *= NODE_KEYS;
    } while (step < n);
    return bytes;
}

/* Returns the size of 'axis' in bytes. */
static size_t
build_axis(struct axis *axis, const struct matcher_rule rules[], size_t n,
           int bits)
{
    struct rule_bits *users = xcalloc(n, sizeof *users);
    struct hmap pool;
    rules_value max = rules_value_max(bits);
    struct rule_bits current = { { 0 } };
    const struct atom *atom;
    struct ofpbuf buffer;

    hmap_init(&pool);
    ofpbuf_init(&buffer, 0);
    find_edges(axis, rules, n, max, users, &buffer);

    const struct edge *edges = buffer.data;
    size_t n_edges = buffer.size / sizeof *edges;
    rules_value *lasts = xmalloc((n_edges + 1) * sizeof *lasts);
    size_t count = 0, bytes;

    axis->vector_of = xmalloc((n_edges + 1) * sizeof *axis->vector_of);
    for (size_t i = 0; i <= n_edges; i++) {
        if (i == n_edges || edges[i].value != (i ? edges[i - 1].value : 0)) {
            atom = atom_get(&pool, &current, sizeof current);
            lasts[count] = i == n_edges ? max : edges[i].value - 1;
            axis->vector_of[count++] = atom->id;
        }
        for (int j = 0; i < n_edges && j < BLOCK_WORDS; j++) {
            current.words[j] ^= edges[i].rules->words[j];
        }
    }
    axis->n_intervals = count;
    axis->vector_of = xrealloc(axis->vector_of,
                               count * sizeof *axis->vector_of);

    bytes = hmap_count(&pool) * sizeof current;
    axis->vectors = xmalloc_cacheline(bytes);
    HMAP_FOR_EACH (atom, node, &pool) {
        memcpy(&axis->vectors[atom->id], atom_data(atom), sizeof current);
    }

    bytes += count * sizeof *axis->vector_of;
    if (bits > 32) {
        axis->wide = xmemdup(lasts, count * sizeof *lasts);
        bytes += count * sizeof *lasts;
    } else {
        bytes += build_tree(axis, lasts);
    }

    free(lasts);
    ofpbuf_uninit(&buffer);
    atom_pool_destroy(&pool);
    free(users);
    return bytes;
}

static bool
is_constrained(const struct matcher_rule rules[], size_t n,
               enum rules_field field, int bits)
{
    for (size_t i = 0; i < n; i++) {
        const struct range *range = atom_data(rules[i].sets[field]);

        if (range->first || range->last != rules_value_max(bits)) {
            return true;
        }
    }
    return false;
}

/* Returns the size of the axes in bytes. */
static size_t
build_block(struct block *block, const struct matcher_rule rules[], size_t n,
            bool ipv6)
{
    size_t bytes = 0;

    for (enum rules_field field = 0; field < N_RULES_FIELDS; field++) {
        int bits = rules_field_bits(field, ipv6);

        if (is_constrained(rules, n, field, bits)
            || (field == N_RULES_FIELDS - 1 && !block->n_axes)) {
            struct axis *axis = &block->axes[block->n_axes++];

            axis->field = field;
            bytes += build_axis(axis, rules, n, bits);
        }
    }
    return bytes;
}

/* Returns a matcher for 'n' 'rules', of which there is at least one, or NULL
 * if it would take more than 'max_bytes'.  'tie' is greater than any result,
 * or 0 if no rank has two results. */
struct matcher *
matcher_create(const struct matcher_rule rules[], size_t n, bool ipv6,
               uint32_t tie, size_t max_bytes)
{
    struct matcher *m = xzalloc(sizeof *m);

    m->n_blocks = DIV_ROUND_UP(n, BLOCK_RULES);
    m->blocks = xcalloc(m->n_blocks, sizeof *m->blocks);
    m->results = xmalloc(n * sizeof *m->results);
    m->ranks = tie ? xcalloc(tie, sizeof *m->ranks) : NULL;
    m->tie = tie;
    m->bytes = (sizeof *m + m->n_blocks * sizeof *m->blocks
                + n * sizeof *m->results + tie * sizeof *m->ranks);
    for (size_t i = 0; i < n; i++) {
        m->results[i] = rules[i].result;
        if (tie) {
            m->ranks[rules[i].result] = rules[i].rank;
        }
    }

    for (size_t i = 0; i < n; i += BLOCK_RULES) {
        struct block *block = &m->blocks[i / BLOCK_RULES];

        block->results = &m->results[i];
        m->bytes += build_block(block, &rules[i], MIN(n - i, BLOCK_RULES),
                                ipv6);
        if (m->bytes > max_bytes) {
            matcher_destroy(m);
            return NULL;
        }
    }
    return m;
}

void
matcher_destroy(struct matcher *m)
{
    if (!m) {
        return;
    }

    for (size_t i = 0; i < m->n_blocks; i++) {
        for (int j = 0; j < m->blocks[i].n_axes; j++) {
            struct axis *axis = &m->blocks[i].axes[j];

            for (int level = 0; level < axis->n_levels; level++) {
                free_cacheline(axis->levels[level]);
            }
            free(axis->wide);
            free(axis->vector_of);
            free_cacheline(axis->vectors);
        }
    }
    free(m->blocks);
    free(m->results);
    free(m->ranks);
    free(m);
}

size_t
matcher_bytes(const struct matcher *m)
{
    return m->bytes;
}
