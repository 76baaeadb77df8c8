/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/reduce.h"

#include "flow.h"
#include "openvswitch/match.h"
#include "openvswitch/ofp-actions.h"
#include "spillway/rules/array.h"
#include "spillway/rules/atom.h"
#include "spillway/rules/key.h"

/* What a table may take while it is being compiled. */
#define MAX_RANGE_BYTES (128 << 20)
#define MAX_PARTS (4 << 20)

/* One flow, or several that differ only in their terms.  It is hashed, so it
 * has no padding. */
struct box {
    const struct atom *terms[N_RULES_FIELDS];
    const struct atom *residual;
    const struct atom *actions;
    intptr_t priority;
    const struct part *last_part;       /* For reduce_conjunction(). */
};

/* A flow's part in a conjunction. */
struct part {
    uint32_t id;
    uint8_t clause;             /* Or CONSEQUENCE. */
    uint8_t n_clauses;
    struct box *box;
};

/* The flow that matches on conj_id.  Comes after the clauses. */
#define CONSEQUENCE UINT8_MAX

struct reducer {
    struct pattern scope;
    bool ipv6;
    struct hmap *pool;          /* For what the rules point to. */
    struct hmap terms;
    const struct atom *any;     /* The term that all values match. */
    struct ofpbuf *rules;
    size_t range_bytes;
    const char *error;

    struct ofpbuf scratch;
    struct ofpbuf ranges;
    struct ofpbuf sets[N_RULES_FIELDS];     /* Of the rule in the making. */
};

static const struct atom *
get_residual(struct reducer *r, const struct match *match)
{
    pattern_from_match(match, &r->scratch);
    return atom_get(r->pool, r->scratch.data, r->scratch.size);
}

static struct pattern
residual_of(const struct box *box)
{
    return pattern_at(atom_data(box->residual), box->residual->size);
}

/* Fills in 'box' from 'flow', and appends its parts in conjunctions to
 * 'parts'.  Returns true if it has none. */
static bool
parse_flow(struct reducer *r, const struct rules_flow *flow, struct box *box,
           struct ofpbuf *parts)
{
    struct rules_key values, masks;
    size_t start = parts->size;
    const struct ofpact *a;
    struct match match;

    minimatch_expand(flow->match, &match);
    pattern_remove_from_match(r->scope, &match);
    rules_key_from_flow(&match.flow, r->ipv6, &values);
    rules_key_from_flow(&match.wc.masks, r->ipv6, &masks);
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        struct term term = { values.fields[f], masks.fields[f] };

        box->terms[f] = r->any;
        if (term.mask
            && term_is_supported(&term, rules_field_bits(f, r->ipv6))) {
            rules_field_clear(&match.wc.masks, f, r->ipv6);
            box->terms[f] = atom_get(&r->terms, &term, sizeof term);
        }
    }

    OFPACT_FOR_EACH (a, flow->ofpacts, flow->ofpacts_len) {
        if (a->type == OFPACT_CONJUNCTION) {
            const struct ofpact_conjunction *c = ofpact_get_CONJUNCTION(a);
            struct part part = { c->id, c->clause, c->n_clauses, box };

            array_append(parts, &part, sizeof part);
        }
    }
    box->actions = (parts->size > start ? NULL
                    : atom_get(r->pool, flow->ofpacts, flow->ofpacts_len));

    if (match.wc.masks.conj_id) {
        struct part part = { match.flow.conj_id, CONSEQUENCE, 0, box };

        if (!part.id || !box->actions) {
            r->error = "a flow matches conj_id outside a conjunction";
        }
        array_append(parts, &part, sizeof part);
        match.wc.masks.conj_id = 0;
    }
    if (parts->size > MAX_PARTS * sizeof(struct part)) {
        r->error = "too many clauses";
    }

    box->residual = get_residual(r, &match);
    box->priority = flow->priority;
    box->last_part = NULL;
    return parts->size == start;
}

/* Sets 'ranges' to the values of 'field' that 'size' bytes of 'terms' have. */
static void
to_ranges(const struct reducer *r, enum rules_field field, const void *terms,
          size_t size, struct ofpbuf *ranges)
{
    ranges_from_terms(terms, size / sizeof(struct term),
                      rules_field_bits(field, r->ipv6), ranges);
}

/* Adds a rule for 'r->sets', unless it can match nothing. */
static void
add_rule(struct reducer *r, const struct atom *residual,
         const struct atom *actions, int priority)
{
    struct reduced_rule rule = {
        .residual = residual, .actions = actions, .priority = priority
    };

    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        size_t n_atoms = hmap_count(r->pool);

        if (!r->sets[f].size) {
            return;
        }
        rule.sets[f] = atom_get(r->pool, r->sets[f].data, r->sets[f].size);
        r->range_bytes += rule.sets[f]->id == n_atoms ? r->sets[f].size : 0;
    }
    array_append(r->rules, &rule, sizeof rule);
    if (r->range_bytes > MAX_RANGE_BYTES) {
        r->error = "too many ranges";
    }
}

/* Merges those of 'n' 'boxes' that differ only in 'field'.  Returns how many
 * are left. */
static size_t
merge_boxes(struct reducer *r, struct box boxes[], size_t n,
            enum rules_field field)
{
    size_t i = 1;

    while (i < n && boxes[i].terms[field] == boxes[0].terms[field]) {
        i++;
    }
    if (i >= n) {
        return n;
    }

    /* Each group is a list, which 0 ends, of indexes plus 1. */
    size_t *heads = xcalloc(2 * n, sizeof *heads), *next = heads + n;
    struct hmap groups;
    struct box *merged = xmalloc(n * sizeof *merged);

    hmap_init(&groups);
    for (i = 0; i < n; i++) {
        struct box key = boxes[i];
        size_t group;

        key.terms[field] = NULL;
        group = atom_get(&groups, &key, sizeof key)->id;
        merged[group] = boxes[i];
        next[i] = heads[group];
        heads[group] = i + 1;
    }

    n = hmap_count(&groups);
    for (size_t group = 0; group < n; group++) {
        struct ofpbuf *all = &r->scratch;

        if (next[heads[group] - 1]) {
            ofpbuf_clear(all);
            for (i = heads[group]; i; i = next[i - 1]) {
                const struct atom *terms = boxes[i - 1].terms[field];

                array_append(all, atom_data(terms), terms->size);
            }
            merged[group].terms[field] = atom_get(&r->terms, all->data,
                                                  all->size);
        }
    }
    memcpy(boxes, merged, n * sizeof *boxes);

    atom_pool_destroy(&groups);
    free(merged);
    free(heads);
    return n;
}

static void
reduce_plain(struct reducer *r, struct box boxes[], size_t n)
{
    for (int f = N_RULES_FIELDS; f--;) {
        n = merge_boxes(r, boxes, n, f);
    }
    for (const struct box *b = boxes; b < &boxes[n] && !r->error; b++) {
        for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
            to_ranges(r, f, atom_data(b->terms[f]), b->terms[f]->size,
                      &r->sets[f]);
        }
        add_rule(r, b->residual, b->actions, b->priority);
    }
}

/* Narrows 'r->sets' to what one of the flows of 'n' 'parts' matches.  Returns
 * false, and does nothing, unless they differ in only one field. */
static bool
apply_clause(struct reducer *r, const struct part parts[], size_t n)
{
    const struct box *first = parts[0].box;
    unsigned int varying = 0;

    for (size_t i = 1; i < n; i++) {
        for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
            varying |= (parts[i].box->terms[f] != first->terms[f]) << f;
        }
        if (parts[i].box->residual != first->residual
            || zero_rightmost_1bit(varying)) {
            return false;
        }
    }

    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        ofpbuf_clear(&r->scratch);
        for (size_t i = 0; i < (varying & 1u << f ? n : 1); i++) {
            array_append(&r->scratch, atom_data(parts[i].box->terms[f]),
                         sizeof(struct term));
        }
        to_ranges(r, f, r->scratch.data, r->scratch.size, &r->ranges);
        ranges_intersect(&r->sets[f], &r->ranges);
    }
    return true;
}

/* Returns true if 'box' matches all that 'r->sets' and 'residual' do. */
static bool
covers(struct reducer *r, const struct box *box, const struct match *residual)
{
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        to_ranges(r, f, atom_data(box->terms[f]), sizeof(struct term),
                  &r->ranges);
        ranges_intersect(&r->ranges, &r->sets[f]);
        if (r->sets[f].size && !ofpbuf_equal(&r->ranges, &r->sets[f])) {
            return false;
        }
    }
    return pattern_is_implied(residual_of(box), residual);
}

/* Adds a rule for the conjunction that 'n' 'parts' make up.
 *
 * Once its clauses match, OVS takes whichever plain flow then matches best,
 * and looks at no other conjunction.  So it acts as one rule only if it has
 * one consequence, which is certain to match and has the clauses' priority.
 * OVS may also overlook a conjunction that has one flow in two clauses. */
static void
reduce_conjunction(struct reducer *r, const struct part parts[], size_t n)
{
    const struct box *consequence = NULL;
    int priority = 0, n_clauses = 0;
    size_t n_consequences = 0;
    struct match residual;
    bool regular = true;

    for (; n && parts[n - 1].clause == CONSEQUENCE; n--) {
        consequence = parts[n - 1].box;
        n_consequences++;
    }
    for (size_t i = 0; i < n; i++) {
        const struct part *last = parts[i].box->last_part;

        parts[i].box->last_part = &parts[i];
        regular &= (parts[i].box->priority == parts[0].box->priority
                    && parts[i].n_clauses == parts[0].n_clauses
                    && (!last || last->id != parts[i].id
                        || last->clause == parts[i].clause));
        priority = MAX(priority, parts[i].box->priority);
        n_clauses += !i || parts[i].clause != parts[i - 1].clause;
    }
    if (!n || (regular && n_clauses < parts[0].n_clauses)) {
        return;
    }

    match_init_catchall(&residual);
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        to_ranges(r, f, atom_data(r->any), r->any->size, &r->sets[f]);
    }

    bool exact = regular;

    for (size_t i = 0, end; regular && i < n; i = end) {
        for (end = i; end < n && parts[end].clause == parts[i].clause;) {
            end++;
        }
        if (!apply_clause(r, &parts[i], end - i)) {
            exact = false;
        } else if (!pattern_add_to_match(residual_of(parts[i].box),
                                         &residual)) {
            return;
        }
    }

    exact &= (n_consequences == 1 && consequence->priority == priority
              && covers(r, consequence, &residual));
    add_rule(r, get_residual(r, &residual),
             exact ? consequence->actions : NULL, priority);
}

static int
compare_parts(const void *a_, const void *b_)
{
    const struct part *a = a_, *b = b_;

    return a->id != b->id ? (a->id < b->id ? -1 : 1) : a->clause - b->clause;
}

static void
reduce_conjunctions(struct reducer *r, struct part parts[], size_t n)
{
    if (n) {
        qsort(parts, n, sizeof *parts, compare_parts);
    }
    for (size_t i = 0, end; i < n && !r->error; i = end) {
        for (end = i; end < n && parts[end].id == parts[i].id;) {
            end++;
        }
        reduce_conjunction(r, &parts[i], end - i);
    }
}

/* Appends to 'rules' a reduced_rule array that does what 'n' 'flows' do to
 * packets in 'scope', which they must all overlap.  The rules' atoms go in
 * 'pool'.  Returns NULL, or why that is not possible. */
const char *
rules_reduce(const struct rules_flow flows[], size_t n, struct pattern scope,
             bool ipv6, struct hmap *pool, struct ofpbuf *rules)
{
    struct reducer r = {
        .scope = scope,
        .ipv6 = ipv6,
        .pool = pool,
        .terms = HMAP_INITIALIZER(&r.terms),
        .rules = rules,
    };

    /* Plain flows fill it from the start, and the others from the end. */
    struct box *boxes = xmalloc(n * sizeof *boxes);
    size_t n_plain = 0, end = n;
    struct ofpbuf parts;

    r.any = atom_get(&r.terms, &(struct term) { 0, 0 }, sizeof(struct term));
    ofpbuf_init(&parts, 0);
    ofpbuf_init(&r.scratch, 0);
    ofpbuf_init(&r.ranges, 0);
    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        ofpbuf_init(&r.sets[f], 0);
    }

    for (size_t i = 0; i < n && !r.error; i++) {
        if (parse_flow(&r, &flows[i], &boxes[end - 1], &parts)) {
            boxes[n_plain++] = boxes[end - 1];
        } else {
            end--;
        }
    }
    reduce_plain(&r, boxes, n_plain);
    reduce_conjunctions(&r, parts.data, parts.size / sizeof(struct part));

    for (enum rules_field f = 0; f < N_RULES_FIELDS; f++) {
        ofpbuf_uninit(&r.sets[f]);
    }
    ofpbuf_uninit(&r.ranges);
    ofpbuf_uninit(&r.scratch);
    ofpbuf_uninit(&parts);
    atom_pool_destroy(&r.terms);
    free(boxes);
    return r.error;
}
