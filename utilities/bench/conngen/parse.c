/* SPDX-License-Identifier: Apache-2.0 */

#include "parse.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "player.h"
#include "port.h"
#include "script.h"

#define DEFAULT_PAYLOAD 64
#define MAX_MS (UINT64_C(24) * 60 * 60 * 1000)

static void
usage(void)
{
    printf("usage: spillway-conngen EAL-OPTION... -- OPTION...\n"
           "Plays both ends of connections between a VM and its peers.\n"
           "All other DPDK ports form a learning switch.\n"
           "\n"
           "  --vm-port=NAME, --peer-port=NAME  DPDK port of each end\n"
           "  --vm-mac=MAC, --peer-mac=MAC      Ethernet address of each end\n"
           "  --vm-ip=ADDRESS  the VM's IPv4 or IPv6 address\n"
           "  --tuples=FILE    peer addresses and ports, see tuples.h\n"
           "  --measured=NAME  send whole bursts on this port; repeatable\n"
           "  --second-pmd=NAME  OVS has two PMD threads there; repeatable\n"
           "  --udp            play UDP instead of TCP\n"
           "  --outbound       the VM opens the connections\n"
           "  --payload=BYTES  size of a request or reply (default %d)\n"
           "\n"
           "Prints a line of JSON once all links are up.  For each line\n"
           "  SCRIPT FIRST N-TUPLES COUNT DURATION-MS WINDOW TIMEOUT-MS\n"
           "of input, it plays SCRIPT (connect, open or exchange) and prints\n"
           "the outcome as a line of JSON.\n",
           DEFAULT_PAYLOAD);
}

static uint64_t
parse_number(const char *name, const char *s, uint64_t min, uint64_t max)
{
    if (!s) {
        errx(EXIT_FAILURE, "%s is missing", name);
    }

    char *end;
    uint64_t value = strtoull(s, &end, 10);
    if (!isdigit((unsigned char) *s) || *end || value < min || value > max) {
        errx(EXIT_FAILURE, "%s is \"%s\", not a number from %"PRIu64
             " to %"PRIu64, name, s, min, max);
    }
    return value;
}

static struct port *
parse_port(const char *name, struct port ports[RTE_MAX_ETHPORTS])
{
    uint16_t id;

    if (rte_eth_dev_get_port_by_name(name, &id)) {
        errx(EXIT_FAILURE, "no DPDK port is called \"%s\"", name);
    }
    return &ports[id];
}

static void
parse_mac(const char *s, struct frame_end *end)
{
    if (rte_ether_unformat_addr(s, &end->mac)) {
        errx(EXIT_FAILURE, "\"%s\" is not an Ethernet address", s);
    }
}

static void
parse_vm_ip(const char *s, struct player *player)
{
    player->ipv6 = strchr(s, ':') != NULL;
    if (inet_pton(player->ipv6 ? AF_INET6 : AF_INET, s,
                  player->ends[PLAYER_VM].addr) != 1) {
        errx(EXIT_FAILURE, "\"%s\" is not an IP address", s);
    }
}

/* Sets up 'player' and marks the measured 'ports' as 'argv' says. */
void
parse_options(int argc, char *argv[], struct port ports[RTE_MAX_ETHPORTS],
              struct player *player)
{
    enum {
        OPT_VM_PORT, OPT_PEER_PORT, OPT_VM_MAC, OPT_PEER_MAC, OPT_VM_IP,
        OPT_TUPLES,
        N_REQUIRED,
        OPT_MEASURED = N_REQUIRED, OPT_SECOND_PMD, OPT_UDP, OPT_OUTBOUND,
        OPT_PAYLOAD, OPT_HELP,
        N_OPTIONS
    };
    static const struct option options[N_OPTIONS + 1] = {
        { "vm-port", required_argument, NULL, OPT_VM_PORT },
        { "peer-port", required_argument, NULL, OPT_PEER_PORT },
        { "vm-mac", required_argument, NULL, OPT_VM_MAC },
        { "peer-mac", required_argument, NULL, OPT_PEER_MAC },
        { "vm-ip", required_argument, NULL, OPT_VM_IP },
        { "tuples", required_argument, NULL, OPT_TUPLES },
        { "measured", required_argument, NULL, OPT_MEASURED },
        { "second-pmd", required_argument, NULL, OPT_SECOND_PMD },
        { "udp", no_argument, NULL, OPT_UDP },
        { "outbound", no_argument, NULL, OPT_OUTBOUND },
        { "payload", required_argument, NULL, OPT_PAYLOAD },
        { "help", no_argument, NULL, OPT_HELP },
    };
    bool seen[N_OPTIONS] = { false };
    int c;

    player->opener = PLAYER_PEER;
    player->payload_len = DEFAULT_PAYLOAD;
    while ((c = getopt_long(argc, argv, "", options, NULL)) != -1) {
        switch (c) {
        case OPT_VM_PORT:
            player->ports[PLAYER_VM] = parse_port(optarg, ports);
            break;
        case OPT_PEER_PORT:
            player->ports[PLAYER_PEER] = parse_port(optarg, ports);
            break;
        case OPT_VM_MAC:
            parse_mac(optarg, &player->ends[PLAYER_VM]);
            break;
        case OPT_PEER_MAC:
            parse_mac(optarg, &player->ends[PLAYER_PEER]);
            break;
        case OPT_VM_IP:
            parse_vm_ip(optarg, player);
            break;
        case OPT_TUPLES:
            tuples_load(&player->tuples, optarg);
            break;
        case OPT_MEASURED:
            parse_port(optarg, ports)->measured = true;
            break;
        case OPT_SECOND_PMD:
            parse_port(optarg, ports)->has_second_pmd = true;
            break;
        case OPT_UDP:
            player->udp = true;
            break;
        case OPT_OUTBOUND:
            player->opener = PLAYER_VM;
            break;
        case OPT_PAYLOAD:
            player->payload_len = (uint16_t) parse_number("--payload", optarg,
                                                          1,
                                                          FRAME_MAX_PAYLOAD);
            break;
        case OPT_HELP:
            usage();
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_FAILURE);
        }
        seen[c] = true;
    }

    if (optind < argc) {
        errx(EXIT_FAILURE, "unexpected argument \"%s\"", argv[optind]);
    }
    for (size_t i = 0; i < N_REQUIRED; i++) {
        if (!seen[i]) {
            errx(EXIT_FAILURE, "--%s is required", options[i].name);
        }
    }
}

static const char *
next_word(char **line)
{
    return strtok_r(*line, " \n", line);
}

/* Parses 'line', which it modifies, into a 'job' for 'player'. */
void
parse_job(char *line, const struct player *player, struct player_job *job)
{
    const char *name = next_word(&line);
    size_t n = player->tuples.n;

    job->script = name ? script_find(name, player->udp) : NULL;
    if (!job->script) {
        errx(EXIT_FAILURE, "no script is called \"%s\"", name ? name : "");
    }
    job->first = parse_number("FIRST", next_word(&line), 0, n - 1);
    job->n_tuples = parse_number("N-TUPLES", next_word(&line), 1,
                                 n - job->first);
    job->count = parse_number("COUNT", next_word(&line), 1, INT64_MAX);
    job->duration_ms = parse_number("DURATION-MS", next_word(&line), 1,
                                    MAX_MS);
    job->window = parse_number("WINDOW", next_word(&line), 1,
                               RTE_MIN(job->n_tuples,
                                       (uint64_t) PLAYER_MAX_WINDOW));
    job->timeout_ms = parse_number("TIMEOUT-MS", next_word(&line), 1, MAX_MS);

    const char *extra = next_word(&line);
    if (extra) {
        errx(EXIT_FAILURE, "unexpected \"%s\" after TIMEOUT-MS", extra);
    }
}
