/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PIN_H
#define SPILLWAY_PIN_H 1

#include <sys/types.h>
#include <netinet/in.h>
#include <stdint.h>

#include "openvswitch/compiler.h"

/* A flow that has a frontend of its own, written "PROTO,IP,PORT,IP,PORT".  It
 * covers both directions, so the order of the two ends has no meaning. */
struct offload_pin {
    uint8_t proto;              /* IPPROTO_TCP, IPPROTO_UDP or IPPROTO_SCTP. */
    struct in6_addr addr[2];    /* IPv4 addresses are mapped. */
    uint16_t port[2];           /* In host byte order. */
};

char *offload_pin_parse(const char *, struct offload_pin *)
    OVS_WARN_UNUSED_RESULT;
char *offload_pin_normalize(const char *, char **normalp)
    OVS_WARN_UNUSED_RESULT;

#endif /* spillway/lib/pin.h */
