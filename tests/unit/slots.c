/* SPDX-License-Identifier: Apache-2.0 */

/* The slot map is even, moves little, and is the same on every chassis. */

#include <config.h>

#include "dp-packet.h"
#include "flow.h"
#include "spillway/slots/slots.h"

enum { MAX_MEMBERS = 8 };

static void
test_balance_and_movement(void)
{
    uint32_t keys[MAX_MEMBERS];

    for (size_t n = 1; n <= MAX_MEMBERS; n++) {
        size_t shares[MAX_MEMBERS] = { 0 };
        char name[16];

        snprintf(name, sizeof name, "hv%"PRIuSIZE, n);
        keys[n - 1] = slots_member_key(name);
        for (uint32_t slot = 0; slot < N_SLOTS; slot++) {
            size_t owner = slots_owner(slot, keys, n);

            shares[owner]++;
            ovs_assert(owner == n - 1
                       || owner == slots_owner(slot, keys, n - 1));
        }
        for (size_t i = 0; i < n; i++) {
            ovs_assert(shares[i] * n * 100 > N_SLOTS * 85);
            ovs_assert(shares[i] * n * 100 < N_SLOTS * 115);
        }
    }
}

static uint32_t
hash_of_packet(const struct in6_addr addr[2], const uint16_t port[2], int from)
{
    struct flow flow = {
        .nw_proto = IPPROTO_TCP,
        .tp_src = htons(port[from]),
        .tp_dst = htons(port[!from]),
    };
    struct dp_packet packet;
    uint32_t hash;

    if (IN6_IS_ADDR_V4MAPPED(&addr[0])) {
        flow.dl_type = htons(ETH_TYPE_IP);
        flow.nw_src = in6_addr_get_mapped_ipv4(&addr[from]);
        flow.nw_dst = in6_addr_get_mapped_ipv4(&addr[!from]);
    } else {
        flow.dl_type = htons(ETH_TYPE_IPV6);
        flow.ipv6_src = addr[from];
        flow.ipv6_dst = addr[!from];
    }

    dp_packet_init(&packet, 0);
    flow_compose(&packet, &flow, NULL, 0, false);
    hash = slots_packet_hash(&packet, flow.dl_type);
    dp_packet_uninit(&packet);
    return hash;
}

/* 'expected' is part of the wire format: pins carry it between chassis. */
static void
test_flow_hash(const char *a, const char *b, uint32_t expected)
{
    const uint16_t port[2] = { 40000, 443 };
    struct in6_addr addr[2];

    ovs_assert(ipv6_parse(a, &addr[0]));
    ovs_assert(ipv6_parse(b, &addr[1]));
    ovs_assert(slots_tuple_hash(IPPROTO_TCP, addr, port) == expected);
    ovs_assert(hash_of_packet(addr, port, 0) == expected);
    ovs_assert(hash_of_packet(addr, port, 1) == expected);
}

int
main(void)
{
    test_balance_and_movement();
    test_flow_hash("::ffff:192.0.2.1", "::ffff:10.0.0.5", 0x2fd179fb);
    test_flow_hash("2001:db8::1", "fd00::5", 0x3b0b445d);
    return 0;
}
