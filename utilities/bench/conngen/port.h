/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_PORT_H
#define CONNGEN_PORT_H 1

/* A DPDK port with a transmit queue that can hold packets back.
 *
 * The cost of a packet in a PMD thread depends on the size of the burst that
 * it arrives in.  Whatever feeds the measured chassis shares one core and
 * delivers packets in dribs, so the ports that lead to it can release whole
 * bursts only. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rte_mbuf;
struct rte_mempool;

#define PORT_BURST 32           /* OVS's NETDEV_MAX_BURST. */
#define PORT_QUEUE_LEN 4096

struct port {
    uint16_t id;
    bool measured;              /* Leads to the measured chassis. */
    bool has_second_pmd;        /* Leads to one with two PMD threads. */
    uint16_t n_rx_queues;

    struct rte_mbuf *queue[PORT_QUEUE_LEN];
    size_t n_queued;
    uint64_t waiting_since;     /* TSC when 'queue' last moved or began. */
};

void port_init(struct port *, uint16_t id, struct rte_mempool *);
bool port_is_up(const struct port *);
size_t port_receive(struct port *, struct rte_mbuf *packets[PORT_BURST]);
void port_enqueue(struct port *, struct rte_mbuf *);
size_t port_flush(struct port *, bool whole_bursts);

#endif /* port.h */
