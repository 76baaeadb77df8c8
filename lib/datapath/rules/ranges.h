/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_RANGES_H
#define SPILLWAY_RANGES_H 1

/* Sets of a field's values, as arrays of ranges in ascending order that
 * neither overlap nor touch. */

#include <stdbool.h>
#include <stddef.h>

struct ofpbuf;

/* An address or a port, in host byte order. */
typedef unsigned __int128 rules_value;

struct range {
    rules_value first;
    rules_value last;
};

/* The values that equal 'value' in the bits of 'mask'. */
struct term {
    rules_value value;
    rules_value mask;
};

static inline rules_value
rules_value_max(int bits)
{
    return ~(rules_value) 0 >> (128 - bits);
}

bool term_is_supported(const struct term *, int bits);
void ranges_from_terms(const struct term[], size_t n, int bits,
                       struct ofpbuf *ranges);
void ranges_intersect(struct ofpbuf *ranges, const struct ofpbuf *other);

#endif /* spillway/rules/ranges.h */
