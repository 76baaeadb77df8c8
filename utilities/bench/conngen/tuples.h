/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_TUPLES_H
#define CONNGEN_TUPLES_H 1

/* The connections to play, from a file that is an array of "struct tuple". */

#include <stddef.h>
#include <stdint.h>

#include "frame.h"

struct tuple {
    uint8_t peer_addr[FRAME_ADDR_LEN];  /* IPv4 uses the first 4 bytes. */
    rte_be16_t peer_port;
    rte_be16_t vm_port;
};

struct tuples {
    const struct tuple *array;
    size_t n;

    /* For each tuple, the sequence numbers that either end has used up. */
    uint32_t *seq_used;
};

void tuples_load(struct tuples *, const char *file_name);

#endif /* tuples.h */
