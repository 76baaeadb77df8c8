/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_FRAME_H
#define CONNGEN_FRAME_H 1

/* Builds TCP and UDP frames, over IPv4 or IPv6, with valid checksums. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_byteorder.h>
#include <rte_ether.h>

#define FRAME_ADDR_LEN 16
#define FRAME_MAX_PAYLOAD 1382  /* Fills an MTU of 1442 with IPv6 and TCP. */
#define FRAME_MAX_LEN 1456

struct frame_end {
    struct rte_ether_addr mac;
    uint8_t addr[FRAME_ADDR_LEN];       /* IPv4 uses the first 4 bytes. */
    rte_be16_t port;
};

struct frame_spec {
    const struct frame_end *src;
    const struct frame_end *dst;
    bool ipv6;
    bool udp;
    uint16_t tag;               /* Sent as the IPv4 ID or IPv6 flow label. */
    uint16_t payload_len;

    /* TCP only. */
    uint8_t flags;
    uint32_t seq;
    uint32_t ack;
};

size_t frame_build(const struct frame_spec *, uint8_t frame[FRAME_MAX_LEN]);
bool frame_get_tag(const uint8_t *frame, size_t len, uint16_t *tag);

#endif /* frame.h */
