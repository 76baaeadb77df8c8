/* SPDX-License-Identifier: Apache-2.0 */

#include "underlay.h"

#include <rte_mbuf.h>

#include "port.h"

void
underlay_add_port(struct underlay *underlay, struct port *port)
{
    underlay->ports[underlay->n_ports++] = port;
}

static struct underlay_station *
find_station(struct underlay *underlay, const struct rte_ether_addr *mac)
{
    for (size_t i = 0; i < underlay->n_stations; i++) {
        if (rte_is_same_ether_addr(&underlay->stations[i].mac, mac)) {
            return &underlay->stations[i];
        }
    }
    return NULL;
}

static void
learn(struct underlay *underlay, const struct rte_ether_addr *mac,
      struct port *port)
{
    struct underlay_station *station = find_station(underlay, mac);

    if (station) {
        station->port = port;
    } else if (underlay->n_stations < UNDERLAY_MAX_STATIONS) {
        underlay->stations[underlay->n_stations++]
            = (struct underlay_station) { .mac = *mac, .port = port };
    }
}

static void
flood(struct underlay *underlay, const struct port *in,
      struct rte_mbuf *packet)
{
    for (size_t i = 0; i < underlay->n_ports; i++) {
        if (underlay->ports[i] != in) {
            rte_pktmbuf_refcnt_update(packet, 1);
            port_enqueue(underlay->ports[i], packet);
        }
    }
    rte_pktmbuf_free(packet);
}

/* Queues 'packet', which arrived on 'in', on the ports that it is for.  Takes
 * ownership of it. */
void
underlay_forward(struct underlay *underlay, struct port *in,
                 struct rte_mbuf *packet)
{
    const struct rte_ether_hdr *eth
        = rte_pktmbuf_mtod(packet, const struct rte_ether_hdr *);

    learn(underlay, &eth->src_addr, in);

    const struct underlay_station *to = find_station(underlay, &eth->dst_addr);
    if (to) {
        port_enqueue(to->port, packet);
    } else {
        flood(underlay, in, packet);
    }
}
