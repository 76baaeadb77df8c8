/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/atom.h"

#include "hash.h"
#include "util.h"

/* Returns the atom in 'pool' that holds a copy of 'data'. */
const struct atom *
atom_get(struct hmap *pool, const void *data, size_t size)
{
    uint32_t hash = hash_bytes(data, size, 0);
    struct atom *atom;

    HMAP_FOR_EACH_WITH_HASH (atom, node, hash, pool) {
        if (atom->size == size && (!size || !memcmp(atom->data, data, size))) {
            return atom;
        }
    }

    atom = xmalloc(sizeof *atom + size);
    atom->id = hmap_count(pool);
    atom->size = size;
    nullable_memcpy(atom->data, data, size);
    hmap_insert(pool, &atom->node, hash);
    return atom;
}

void
atom_pool_destroy(struct hmap *pool)
{
    struct atom *atom;

    HMAP_FOR_EACH_POP (atom, node, pool) {
        free(atom);
    }
    hmap_destroy(pool);
}
