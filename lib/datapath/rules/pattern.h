/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PATTERN_H
#define SPILLWAY_PATTERN_H 1

/* Short OpenFlow matches, as arrays of the words of "struct flow" that they
 * look at, in ascending order. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct flow;
struct match;
struct minimatch;
struct ofpbuf;

struct pattern_word {
    uint64_t index;
    uint64_t value;
    uint64_t mask;
};

struct pattern {
    const struct pattern_word *words;
    size_t n;
};

static inline struct pattern
pattern_at(const void *words, size_t size)
{
    return (struct pattern) { words, size / sizeof(struct pattern_word) };
}

struct pattern pattern_clone(struct pattern);
void pattern_destroy(struct pattern);
bool pattern_equal(struct pattern, struct pattern);

void pattern_from_match(const struct match *, struct ofpbuf *words);
bool pattern_add_to_match(struct pattern, struct match *);
void pattern_remove_from_match(struct pattern, struct match *);
bool pattern_is_implied(struct pattern, const struct match *);
bool pattern_overlaps(struct pattern, const struct minimatch *);

bool pattern_matches(struct pattern, const struct flow *);
void pattern_unwildcard(struct pattern, const struct flow *,
                        struct flow *masks);

#endif /* spillway/rules/pattern.h */
