/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ARRAY_H
#define SPILLWAY_ARRAY_H 1

#include "openvswitch/ofpbuf.h"

/* Like ofpbuf_put(), in amortized constant time. */
static inline void
array_append(struct ofpbuf *array, const void *data, size_t size)
{
    if (size > ofpbuf_tailroom(array)) {
        ofpbuf_prealloc_tailroom(array, size + array->size);
    }
    ofpbuf_put(array, data, size);
}

#endif /* spillway/rules/array.h */
