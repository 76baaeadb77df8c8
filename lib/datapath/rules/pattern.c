/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/pattern.h"

#include "byte-order.h"
#include "flow.h"
#include "openvswitch/match.h"
#include "openvswitch/ofpbuf.h"

#define FOR_EACH_WORD(WORD, PATTERN)                            \
    for (const struct pattern_word *WORD = (PATTERN).words;     \
         WORD != (PATTERN).words + (PATTERN).n; WORD++)

struct pattern
pattern_clone(struct pattern p)
{
    return (struct pattern) { xmemdup(p.words, p.n * sizeof *p.words), p.n };
}

/* Frees a clone. */
void
pattern_destroy(struct pattern p)
{
    free(CONST_CAST(struct pattern_word *, p.words));
}

bool
pattern_equal(struct pattern a, struct pattern b)
{
    return a.n == b.n && !memcmp(a.words, b.words, a.n * sizeof *a.words);
}

/* Sets 'words' to the pattern for 'match'. */
void
pattern_from_match(const struct match *match, struct ofpbuf *words)
{
    ofpbuf_clear(words);
    for (size_t i = 0; i < FLOW_U64S; i++) {
        uint64_t mask = flow_u64_value(&match->wc.masks, i);

        if (mask) {
            struct pattern_word word = {
                i, flow_u64_value(&match->flow, i) & mask, mask
            };

            ofpbuf_put(words, &word, sizeof word);
        }
    }
}

/* Returns the bits of 'w' in which 'flow' differs. */
static uint64_t
difference(const struct pattern_word *w, const struct flow *flow)
{
    return (flow_u64_value(flow, w->index) ^ w->value) & w->mask;
}

/* Returns true if 'flow' differs from 'p' in a bit of 'masks'. */
static bool
differs_within(struct pattern p, const struct flow *flow,
               const struct flow *masks)
{
    FOR_EACH_WORD (w, p) {
        if (difference(w, flow) & flow_u64_value(masks, w->index)) {
            return true;
        }
    }
    return false;
}

/* Narrows 'match' to what also matches 'p'.  Returns false if nothing does. */
bool
pattern_add_to_match(struct pattern p, struct match *match)
{
    if (differs_within(p, &match->flow, &match->wc.masks)) {
        return false;
    }
    FOR_EACH_WORD (w, p) {
        *flow_u64_lvalue(&match->flow, w->index) |= w->value;
        *flow_u64_lvalue(&match->wc.masks, w->index) |= w->mask;
    }
    return true;
}

/* Wildcards in 'match' the bits that 'p' looks at. */
void
pattern_remove_from_match(struct pattern p, struct match *match)
{
    FOR_EACH_WORD (w, p) {
        *flow_u64_lvalue(&match->flow, w->index) &= ~w->mask;
        *flow_u64_lvalue(&match->wc.masks, w->index) &= ~w->mask;
    }
}

/* Returns true if all that matches 'match' also matches 'p'. */
bool
pattern_is_implied(struct pattern p, const struct match *match)
{
    FOR_EACH_WORD (w, p) {
        if (w->mask & ~flow_u64_value(&match->wc.masks, w->index)) {
            return false;
        }
    }
    return pattern_matches(p, &match->flow);
}

/* Returns true if a packet can match both 'p' and 'match'. */
bool
pattern_overlaps(struct pattern p, const struct minimatch *match)
{
    FOR_EACH_WORD (w, p) {
        if (flowmap_is_set(&match->flow->map, w->index)
            && ((miniflow_get(match->flow, w->index) ^ w->value) & w->mask
                & miniflow_get(&match->mask->masks, w->index))) {
            return false;
        }
    }
    return true;
}

bool
pattern_matches(struct pattern p, const struct flow *flow)
{
    FOR_EACH_WORD (w, p) {
        if (difference(w, flow)) {
            return false;
        }
    }
    return true;
}

/* Adds to 'masks' enough bits to tell whether 'flow' matches 'p': all of them
 * if it does, and otherwise no more than up to the first byte that differs. */
void
pattern_unwildcard(struct pattern p, const struct flow *flow,
                   struct flow *masks)
{
    if (differs_within(p, flow, masks)) {
        return;
    }

    FOR_EACH_WORD (w, p) {
        uint64_t diff = ntohll((OVS_FORCE ovs_be64) difference(w, flow));

        if (diff) {
            uint64_t bytes = UINT64_MAX << ROUND_DOWN(log_2_floor(diff), 8);

            *flow_u64_lvalue(masks, w->index)
                |= w->mask & (OVS_FORCE uint64_t) htonll(bytes);
            return;
        }
    }
    FOR_EACH_WORD (w, p) {
        *flow_u64_lvalue(masks, w->index) |= w->mask;
    }
}
