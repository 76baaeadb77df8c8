/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/program.h"

#include "openvswitch/ofpbuf.h"
#include "spillway/rules/atom.h"
#include "util.h"

/* Each translation looks at all of a table's contexts. */
#define MAX_CONTEXTS 1024
#define MAX_BYTES (64 << 20)

/* Each has at least two values. */
#define MAX_DIGITS 32

/* Only an ordinary lookup can tell what the actions are. */
#define UNKNOWN_ACTIONS SIZE_MAX

struct digit {
    struct matcher *matcher;
    uint64_t stride;
    uint32_t radix;
    const struct atom *source;  /* Its rules, while its table is compiled. */
};

struct class {
    struct rules_outcome outcome;
    size_t actions;             /* Equal for equal actions in a table. */
};

struct context {
    struct pattern residual;
    const struct digit *digit;  /* NULL if it would always be 1. */
    struct class *classes;      /* For each value of the digit, from 1. */
};

struct table {
    size_t n_contexts;
    struct context contexts[];
};

struct rules_program {
    size_t n_digits;
    struct digit digits[MAX_DIGITS];
    struct pattern scope;
    bool ipv6;
    struct rules_program_stats stats;
    struct table *tables[RULES_N_TABLES];
};

/* Returns a program with no tables, for packets that match 'scope'. */
struct rules_program *
rules_program_create(struct pattern scope, bool ipv6)
{
    struct rules_program *p = xzalloc(sizeof *p);

    p->scope = pattern_clone(scope);
    p->ipv6 = ipv6;
    p->stats.bytes = sizeof *p;
    return p;
}

static void
table_destroy(struct table *table)
{
    for (size_t i = 0; table && i < table->n_contexts; i++) {
        pattern_destroy(table->contexts[i].residual);
        free(table->contexts[i].classes);
    }
    free(table);
}

static void
truncate_digits(struct rules_program *p, size_t n)
{
    while (p->n_digits > n) {
        matcher_destroy(p->digits[--p->n_digits].matcher);
    }
}

void
rules_program_destroy(struct rules_program *p)
{
    if (p) {
        for (size_t i = 0; i < RULES_N_TABLES; i++) {
            table_destroy(p->tables[i]);
        }
        truncate_digits(p, 0);
        pattern_destroy(p->scope);
        free(p);
    }
}

struct rules_program_stats
rules_program_stats(const struct rules_program *p)
{
    return p->stats;
}

static size_t
actions_of(const struct reduced_rule *rule)
{
    return rule->actions ? rule->actions->id : UNKNOWN_ACTIONS;
}

#define RETURN_IF_DIFFERENT(A, B)       \
    if ((A) != (B)) {                   \
        return (A) < (B) ? -1 : 1;      \
    }

/* By context, then by class.  Within a class, rules for one range of nearby
 * addresses come together, so that a lookup can skip most of the blocks. */
static int
compare_rules(const void *a_, const void *b_)
{
    const struct reduced_rule *a = a_, *b = b_;

    RETURN_IF_DIFFERENT(a->residual->id, b->residual->id);
    RETURN_IF_DIFFERENT(b->priority, a->priority);
    RETURN_IF_DIFFERENT(actions_of(a), actions_of(b));
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        const struct range *x = atom_data(a->sets[f]);
        const struct range *y = atom_data(b->sets[f]);

        RETURN_IF_DIFFERENT(a->sets[f]->size > sizeof *x,
                            b->sets[f]->size > sizeof *y);
        RETURN_IF_DIFFERENT(x->first, y->first);
        RETURN_IF_DIFFERENT(a->sets[f]->id, b->sets[f]->id);
    }
    return 0;
}

static bool
matches_all(const struct reduced_rule *rule, bool ipv6)
{
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        const struct range *range = atom_data(rule->sets[f]);

        if (range->first
            || range->last != rules_value_max(rules_field_bits(f, ipv6))) {
            return false;
        }
    }
    return true;
}

static bool
same_class(const struct reduced_rule *a, const struct reduced_rule *b)
{
    return a->priority == b->priority && a->actions == b->actions;
}

/* Removes from a context's 'n' 'rules' those that repeat another, or that are
 * hidden by one that matches everything.  Returns how many are left. */
static size_t
prune(struct reduced_rule rules[], size_t n, bool ipv6)
{
    int min_priority = -1;
    size_t kept = 0;

    for (size_t i = 0; i < n && rules[i].priority >= min_priority; i++) {
        const struct reduced_rule *last = kept ? &rules[kept - 1] : NULL;

        if (last && same_class(last, &rules[i])
            && (matches_all(last, ipv6) || !compare_rules(last, &rules[i]))) {
            continue;
        }
        if (matches_all(&rules[i], ipv6)) {
            min_priority = rules[i].priority;
            while (kept && same_class(&rules[kept - 1], &rules[i])) {
                kept--;
            }
        }
        rules[kept++] = rules[i];
    }
    return kept;
}

/* Gives 'context' a digit for 'n' 'rules'.  OVN writes each ACL for several
 * connection states, so there often is one already. */
static const char *
find_digit(struct rules_program *p, struct context *context, struct hmap *pool,
           const struct matcher_rule rules[], size_t n, uint32_t tie)
{
    const struct atom *source = atom_get(pool, rules, n * sizeof *rules);
    struct digit digit = {
        .stride = 1,
        .radix = MAX(rules[n - 1].result, tie) + 1,
        .source = source,
    };

    for (size_t i = 0; i < p->n_digits; i++) {
        if (p->digits[i].source == source) {
            context->digit = &p->digits[i];
            return NULL;
        }
        digit.stride *= p->digits[i].radix;
    }
    if (digit.stride * digit.radix > UINT64_C(1) << 32) {
        return "too many classes for a signature";
    }

    digit.matcher = matcher_create(rules, n, p->ipv6, tie,
                                   MAX_BYTES - MIN(p->stats.bytes, MAX_BYTES));
    if (!digit.matcher) {
        return "too much memory";
    }
    p->stats.bytes += matcher_bytes(digit.matcher);
    p->stats.n_rules += n;
    p->digits[p->n_digits] = digit;
    context->digit = &p->digits[p->n_digits++];
    return NULL;
}

static const char *
build_context(struct rules_program *p, struct context *context,
              struct hmap *pool, struct reduced_rule rules[], size_t n)
{
    const struct atom *residual = rules[0].residual;

    n = prune(rules, n, p->ipv6);

    struct matcher_rule *list = xcalloc(n, sizeof *list);
    struct class *classes = xmalloc((n + 1) * sizeof *classes);
    uint32_t n_classes = 0, rank = 0;
    const char *error = NULL;
    int tie_priority = -1;

    for (size_t i = 0; i < n; i++) {
        const struct reduced_rule *rule = &rules[i];

        if (!i || !same_class(rule, rule - 1)) {
            classes[n_classes++] = (struct class) {
                { rule->priority, rule->actions ? rule->actions->node.hash
                                                : 0 },
                actions_of(rule),
            };
            if (i && rule->priority == rules[i - 1].priority) {
                tie_priority = MAX(tie_priority, rule->priority);
            } else {
                rank++;
            }
        }
        memcpy(list[i].sets, rule->sets, sizeof rule->sets);
        list[i].rank = rank;
        list[i].result = n_classes;
    }

    /* Which of two flows of one priority OVS takes is for it to say. */
    if (tie_priority >= 0) {
        classes[n_classes++] = (struct class) {
            { tie_priority, 0 }, UNKNOWN_ACTIONS
        };
    }

    context->residual = pattern_clone(pattern_at(atom_data(residual),
                                                 residual->size));
    context->classes = xrealloc(classes, n_classes * sizeof *classes);
    context->digit = NULL;
    p->stats.bytes += (sizeof *context + residual->size
                       + n_classes * sizeof *classes);
    if (n > 1 || !matches_all(rules, p->ipv6)) {
        error = find_digit(p, context, pool, list, n,
                           tie_priority >= 0 ? n_classes : 0);
    }
    free(list);
    return error;
}

static const char *
build_table(struct rules_program *p, struct table **tablep, struct hmap *pool,
            struct reduced_rule rules[], size_t n)
{
    const char *error = NULL;
    size_t n_contexts = 0;
    struct table *table;

    if (n) {
        qsort(rules, n, sizeof *rules, compare_rules);
    }
    for (size_t i = 0; i < n; i++) {
        n_contexts += !i || rules[i].residual != rules[i - 1].residual;
    }
    if (n_contexts > MAX_CONTEXTS) {
        return "too many matches on fields other than addresses and ports";
    }

    table = xzalloc(sizeof *table + n_contexts * sizeof *table->contexts);
    for (size_t i = 0, end; i < n && !error; i = end) {
        for (end = i; end < n && rules[end].residual == rules[i].residual;) {
            end++;
        }
        error = build_context(p, &table->contexts[table->n_contexts++], pool,
                              &rules[i], end - i);
    }
    *tablep = table;
    return error;
}

/* Compiles a table from all 'n' of its 'flows' that overlap the scope.  This
 * changes what signatures mean.  Returns NULL, or else why 'p' has to go
 * without the table. */
const char *
rules_program_add_table(struct rules_program *p, uint8_t table_id,
                        const struct rules_flow flows[], size_t n)
{
    struct rules_program_stats old_stats = p->stats;
    struct hmap pool;
    size_t old_n_digits = p->n_digits;
    struct table *table = NULL;
    struct ofpbuf rules;
    const char *error;

    hmap_init(&pool);
    ofpbuf_init(&rules, 0);
    error = rules_reduce(flows, n, p->scope, p->ipv6, &pool, &rules);
    if (!error) {
        error = build_table(p, &table, &pool, rules.data,
                            rules.size / sizeof(struct reduced_rule));
    }
    ofpbuf_uninit(&rules);
    atom_pool_destroy(&pool);
    for (size_t i = 0; i < p->n_digits; i++) {
        p->digits[i].source = NULL;
    }

    if (error) {
        table_destroy(table);
        truncate_digits(p, old_n_digits);
        p->stats = old_stats;
    } else {
        p->tables[table_id] = table;
        p->stats.n_flows += n;
    }
    return error;
}

/* Stores the signature of each of 'n' 'keys', at most RULES_MAX_KEYS. */
void
rules_program_sign(const struct rules_program *p, matcher_lookup_func *lookup,
                   const struct rules_key keys[], size_t n,
                   uint32_t signatures[])
{
    uint32_t results[RULES_MAX_KEYS];

    memset(signatures, 0, n * sizeof *signatures);
    for (const struct digit *d = p->digits; d < &p->digits[p->n_digits]; d++) {
        lookup(d->matcher, keys, n, results);
        for (size_t i = 0; i < n; i++) {
            signatures[i] += results[i] * (uint32_t) d->stride;
        }
    }
}

static const struct class *
find_class(const struct context *context, uint32_t signature)
{
    const struct digit *d = context->digit;
    uint32_t value = d ? signature / d->stride % d->radix : 1;

    return value ? &context->classes[value - 1] : NULL;
}

/* If 'signature', which is that of 'flow', settles the lookup in a table, adds
 * bits to 'masks' so that the outcome is the same for every packet with that
 * signature that agrees with 'flow' in them, and returns true. */
bool
rules_program_explain(const struct rules_program *p, uint8_t table_id,
                      uint32_t signature, const struct flow *flow,
                      struct flow *masks, struct rules_outcome *outcome)
{
    const struct table *table = p->tables[table_id];
    struct class best = { { -1, 0 }, 0 };

    if (!table || !pattern_matches(p->scope, flow)) {
        return false;
    }

    for (size_t i = 0; i < table->n_contexts; i++) {
        const struct class *class = find_class(&table->contexts[i], signature);

        if (class && class->outcome.priority >= best.outcome.priority
            && pattern_matches(table->contexts[i].residual, flow)) {
            if (class->outcome.priority > best.outcome.priority) {
                best = *class;
            } else if (class->actions != best.actions) {
                best.actions = UNKNOWN_ACTIONS;
            }
        }
    }
    if (best.actions == UNKNOWN_ACTIONS) {
        return false;
    }

    pattern_unwildcard(p->scope, flow, masks);
    for (size_t i = 0; i < table->n_contexts; i++) {
        const struct class *class = find_class(&table->contexts[i], signature);

        if (class && class->outcome.priority >= best.outcome.priority) {
            pattern_unwildcard(table->contexts[i].residual, flow, masks);
        }
    }
    *outcome = best.outcome;
    return true;
}
