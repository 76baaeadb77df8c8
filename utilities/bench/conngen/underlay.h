/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_UNDERLAY_H
#define CONNGEN_UNDERLAY_H 1

/* The learning Ethernet switch that joins the chassis. */

#include <stddef.h>

#include <rte_ethdev.h>
#include <rte_ether.h>

struct port;

/* A chassis has one address.  Any beyond this many are flooded to. */
#define UNDERLAY_MAX_STATIONS 64

struct underlay_station {
    struct rte_ether_addr mac;
    struct port *port;
};

struct underlay {
    struct port *ports[RTE_MAX_ETHPORTS];
    size_t n_ports;

    struct underlay_station stations[UNDERLAY_MAX_STATIONS];
    size_t n_stations;
};

void underlay_add_port(struct underlay *, struct port *);
void underlay_forward(struct underlay *, struct port *in, struct rte_mbuf *);

#endif /* underlay.h */
