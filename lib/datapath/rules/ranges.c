/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/ranges.h"

#include "spillway/rules/array.h"
#include "util.h"

#define PORT_BITS 16
#define PORT_WORDS ((1 << PORT_BITS) / 64)

static bool
is_prefix(const struct term *term, int bits)
{
    rules_value rest = ~term->mask & rules_value_max(bits);

    return !(rest & (rest + 1));
}

/* OVN writes a range of ports with masks that have holes.  In an address, a
 * hole could stand for billions of ranges. */
bool
term_is_supported(const struct term *term, int bits)
{
    return bits == PORT_BITS || is_prefix(term, bits);
}

/* No range in 'ranges' may start after 'first'. */
static void
append(struct ofpbuf *ranges, rules_value first, rules_value last)
{
    struct range *all = ranges->data;
    size_t n = ranges->size / sizeof *all;

    if (n && (!first || first - 1 <= all[n - 1].last)) {
        all[n - 1].last = MAX(all[n - 1].last, last);
    } else {
        array_append(ranges, &(struct range) { first, last }, sizeof *all);
    }
}

static void
from_port_masks(const struct term terms[], size_t n, struct ofpbuf *ranges)
{
    uint64_t bitmap[PORT_WORDS] = { 0 };

    for (size_t i = 0; i < n; i++) {
        unsigned int value = terms[i].value, mask = terms[i].mask;
        unsigned int holes = ~mask / 64 % PORT_WORDS, hole = 0;
        uint64_t pattern = UINT64_C(1) << value % 64;

        for (unsigned int bit = 1; bit < 64; bit *= 2) {
            pattern |= mask & bit ? 0 : pattern << bit;
        }
        do {
            bitmap[value / 64 | hole] |= pattern;
            hole = (hole - holes) & holes;
        } while (hole);
    }

    for (size_t i = 0; i < PORT_WORDS; i++) {
        for (uint64_t word = bitmap[i]; word;) {
            uint64_t carried = word + rightmost_1bit(word);

            append(ranges, 64 * i + ctz64(word), 64 * i + ctz64(carried) - 1);
            word &= carried;
        }
    }
}

static int
compare_terms(const void *a_, const void *b_)
{
    const struct term *a = a_, *b = b_;

    return (a->value > b->value) - (a->value < b->value);
}

/* Sets 'ranges' to the union of 'n' supported 'terms', of which there is at
 * least one, in a field that is 'bits' wide. */
void
ranges_from_terms(const struct term terms[], size_t n, int bits,
                  struct ofpbuf *ranges)
{
    ofpbuf_clear(ranges);
    for (size_t i = 0; i < n; i++) {
        if (!is_prefix(&terms[i], bits)) {
            from_port_masks(terms, n, ranges);
            return;
        }
    }

    struct term *sorted = xmemdup(terms, n * sizeof *terms);

    qsort(sorted, n, sizeof *sorted, compare_terms);
    for (size_t i = 0; i < n; i++) {
        append(ranges, sorted[i].value,
               sorted[i].value | (~sorted[i].mask & rules_value_max(bits)));
    }
    free(sorted);
}

/* Removes from 'ranges' the values that are not in 'other'. */
void
ranges_intersect(struct ofpbuf *ranges, const struct ofpbuf *other)
{
    const struct range *a = ranges->data, *a_end = ofpbuf_tail(ranges);
    const struct range *b = other->data, *b_end = ofpbuf_tail(other);
    struct ofpbuf both;

    ofpbuf_init(&both, 0);
    while (a != a_end && b != b_end) {
        if (a->first <= b->last && b->first <= a->last) {
            append(&both, MAX(a->first, b->first), MIN(a->last, b->last));
        }
        if (a->last < b->last) {
            a++;
        } else {
            b++;
        }
    }
    ofpbuf_uninit(ranges);
    *ranges = both;
}
