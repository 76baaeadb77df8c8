/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ATOM_H
#define SPILLWAY_ATOM_H 1

/* Byte strings that are stored once, so that equal ones have equal addresses.
 * A pool is an hmap. */

#include "openvswitch/hmap.h"

struct atom {
    struct hmap_node node;
    size_t id;                  /* Counts from 0 in each pool. */
    size_t size;
    max_align_t data[];
};

const struct atom *atom_get(struct hmap *pool, const void *, size_t size);
void atom_pool_destroy(struct hmap *pool);

static inline const void *
atom_data(const struct atom *atom)
{
    return atom->data;
}

#endif /* spillway/rules/atom.h */
