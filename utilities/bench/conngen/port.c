/* SPDX-License-Identifier: Apache-2.0 */

#include "port.h"

#include <stdlib.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#define N_DESCRIPTORS 1024

/* How long a partial burst may wait to be filled. */
#define MAX_HOLD_MS 5

static void
check(int error, uint16_t id, const char *operation)
{
    if (error) {
        rte_exit(EXIT_FAILURE, "port %u: cannot %s: %s\n",
                 id, operation, rte_strerror(abs(error)));
    }
}

/* Starts DPDK port 'id' as 'port', receiving into 'pool'.  Exits on error. */
void
port_init(struct port *port, uint16_t id, struct rte_mempool *pool)
{
    static const struct rte_eth_conf conf;

    /* OVS sends on a queue for each PMD thread and one for all the others. */
    port->n_rx_queues = 2 + port->has_second_pmd;
    port->id = id;
    check(rte_eth_dev_configure(id, port->n_rx_queues, 1, &conf), id,
          "configure");
    for (uint16_t i = 0; i < port->n_rx_queues; i++) {
        check(rte_eth_rx_queue_setup(id, i, N_DESCRIPTORS, SOCKET_ID_ANY,
                                     NULL, pool), id, "set up receiving");
    }
    check(rte_eth_tx_queue_setup(id, 0, N_DESCRIPTORS, SOCKET_ID_ANY, NULL),
          id, "set up sending");
    check(rte_eth_dev_start(id), id, "start");
}

bool
port_is_up(const struct port *port)
{
    struct rte_eth_link link;

    check(rte_eth_link_get_nowait(port->id, &link), port->id, "read link");
    return link.link_status == RTE_ETH_LINK_UP;
}

/* Receives up to a burst into 'packets' and returns its size. */
size_t
port_receive(struct port *port, struct rte_mbuf *packets[PORT_BURST])
{
    uint16_t n = 0;

    for (uint16_t i = 0; !n && i < port->n_rx_queues; i++) {
        n = rte_eth_rx_burst(port->id, i, packets, PORT_BURST);
    }
    return n;
}

/* Queues 'packet' for port_flush(), taking ownership of it.  A full queue
 * drops it, and the player then counts its connection as lost. */
void
port_enqueue(struct port *port, struct rte_mbuf *packet)
{
    if (port->n_queued == PORT_QUEUE_LEN) {
        rte_pktmbuf_free(packet);
        return;
    }
    if (!port->n_queued) {
        port->waiting_since = rte_rdtsc();
    }
    port->queue[port->n_queued++] = packet;
}

/* Sends as many queued packets as the peer has room for, and returns their
 * number.  With 'whole_bursts', a partial burst stays queued for a while. */
size_t
port_flush(struct port *port, bool whole_bursts)
{
    size_t n = port->n_queued;

    if (n && whole_bursts
        && (n >= PORT_BURST
            || (rte_rdtsc() - port->waiting_since
                < MAX_HOLD_MS * rte_get_tsc_hz() / MS_PER_S))) {
        n -= n % PORT_BURST;
    }
    if (n) {
        n = rte_eth_tx_burst(port->id, 0, port->queue, (uint16_t) n);
        port->n_queued -= n;
        memmove(port->queue, &port->queue[n],
                port->n_queued * sizeof(struct rte_mbuf *));
        port->waiting_since = rte_rdtsc();
    }
    return n;
}
