/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_SCRIPT_H
#define CONNGEN_SCRIPT_H 1

/* The packets that the two ends of a connection send.  The ends take turns,
 * starting with the one that opens the connection.
 *
 *     Name      TCP                                   UDP
 *     --------  ------------------------------------  -----------------------
 *     connect   SYN, SYN-ACK, ACK, FIN, FIN-ACK, ACK  request, reply
 *     open      SYN, SYN-ACK, ACK                     request, reply, request
 *     exchange  request, reply                        request, reply
 *
 * "exchange" is for connections on which "open" has been played. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCRIPT_MAX_STEPS 6

struct script {
    const char *name;
    bool udp;
    bool has_payload;
    size_t n_steps;
    uint8_t tcp_flags[SCRIPT_MAX_STEPS];
};

const struct script *script_find(const char *name, bool udp);

#endif /* script.h */
