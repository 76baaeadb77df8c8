/* SPDX-License-Identifier: Apache-2.0 */

/* spillway-conngen: the benchmarks' connection generator.
 *
 * One thread plays a VM and its peers (player.h) and is the underlay between
 * the chassis (underlay.h).  It sleeps when it has nothing to do, because it
 * shares its core with every chassis but the measured one.  It ends with its
 * standard input, so it cannot outlive the harness. */

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include "parse.h"
#include "player.h"
#include "port.h"
#include "transit.h"
#include "underlay.h"

#define N_MBUFS 8191
#define MBUF_CACHE 256
#define NAP_US 20               /* While waiting for a job's packets. */
#define IDLE_MS 1               /* Between jobs. */

static struct port ports[RTE_MAX_ETHPORTS];
static struct player player;
static struct underlay underlay;
static struct transit transit;

/* What the measured chassis was sent during the current job. */
static uint64_t measured_packets;
static uint64_t measured_bursts;

static bool
is_player_port(const struct port *port)
{
    return (port == player.ports[PLAYER_VM]
            || port == player.ports[PLAYER_PEER]);
}

static size_t
receive(struct port *port)
{
    struct rte_mbuf *packets[PORT_BURST];
    size_t n = port_receive(port, packets);
    uint64_t completed = player.stats.completed;

    if (n && port->measured) {
        transit_packet_left(&transit);
    }
    for (size_t i = 0; i < n; i++) {
        if (is_player_port(port)) {
            player_receive(&player, port, packets[i]);
        } else {
            underlay_forward(&underlay, port, packets[i]);
        }
    }
    if (player.stats.completed != completed) {
        transit_connection_completed(&transit);
    }
    return n;
}

static size_t
flush(struct port *port)
{
    /* With fewer in flight, no burst could ever fill. */
    bool can_fill = player_in_flight(&player) >= PORT_BURST;
    size_t n = port_flush(port, port->measured && can_fill);

    if (n && port->measured) {
        transit_packet_entered(&transit);
        measured_packets += n;
        measured_bursts += (n + PORT_BURST - 1) / PORT_BURST;
    }
    return n;
}

/* Serves every port once.  Returns true if any packet moved. */
static bool
poll_ports(void)
{
    size_t n = 0;
    uint16_t id;

    RTE_ETH_FOREACH_DEV (id) {
        n += receive(&ports[id]);
    }
    RTE_ETH_FOREACH_DEV (id) {
        n += flush(&ports[id]);
    }
    return n > 0;
}

static void
run_job(const struct player_job *job)
{
    bool timing = job->window == 1;
    uint64_t start = rte_rdtsc();

    measured_packets = measured_bursts = 0;
    transit_reset(&transit);
    player_start(&player, job);
    while (player_in_flight(&player)) {
        if (!poll_ports() && !(timing && transit.entered_at)) {
            rte_delay_us_sleep(NAP_US);
        }
        player_expire(&player);
    }

    const struct player_stats *stats = &player.stats;
    printf("{\"completed\": %"PRIu64", \"lost\": %"PRIu64", "
           "\"packets\": %"PRIu64", \"stray\": %"PRIu64", \"seconds\": %f, "
           "\"measured_packets\": %"PRIu64", \"measured_bursts\": %"PRIu64", "
           "\"transit_ns\": %"PRIu64"}\n",
           stats->completed, stats->lost, stats->packets, stats->stray,
           (double) (rte_rdtsc() - start) / (double) rte_get_tsc_hz(),
           measured_packets, measured_bursts,
           timing ? transit_median_ns(&transit) : 0);
}

static bool
all_links_up(void)
{
    uint16_t id;

    RTE_ETH_FOREACH_DEV (id) {
        if (!port_is_up(&ports[id])) {
            return false;
        }
    }
    return true;
}

/* Keeps the underlay going until standard input is readable. */
static void
await_input(void)
{
    static bool announced;
    struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

    do {
        if (!announced && all_links_up()) {
            printf("{\"tsc_hz\": %"PRIu64"}\n", rte_get_tsc_hz());
            announced = true;
        }
    } while (poll(&input, 1, poll_ports() ? 0 : IDLE_MS) <= 0);
}

static void
init_ports(void)
{
    uint16_t id;

    player.pool = rte_pktmbuf_pool_create("conngen", N_MBUFS, MBUF_CACHE, 0,
                                          RTE_MBUF_DEFAULT_BUF_SIZE,
                                          SOCKET_ID_ANY);
    if (!player.pool) {
        rte_exit(EXIT_FAILURE, "cannot allocate packet buffers: %s\n",
                 rte_strerror(rte_errno));
    }
    RTE_ETH_FOREACH_DEV (id) {
        port_init(&ports[id], id, player.pool);
        if (!is_player_port(&ports[id])) {
            underlay_add_port(&underlay, &ports[id]);
        }
    }
}

int
main(int argc, char *argv[])
{
    int n_eal_args = rte_eal_init(argc, argv);
    if (n_eal_args < 0) {
        errx(EXIT_FAILURE, "cannot initialize DPDK: %s",
             rte_strerror(rte_errno));
    }
    parse_options(argc - n_eal_args, argv + n_eal_args, ports, &player);
    init_ports();

    /* The default slack would triple NAP_US. */
    prctl(PR_SET_TIMERSLACK, 1);

    /* A job left in stdio's buffer would be invisible to poll(). */
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);

    char *line = NULL;
    size_t size = 0;
    for (;;) {
        struct player_job job;

        await_input();
        if (getline(&line, &size, stdin) < 0) {
            break;
        }
        parse_job(line, &player, &job);
        run_job(&job);
    }
    free(line);
    return EXIT_SUCCESS;
}
