/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_TRANSIT_H
#define CONNGEN_TRANSIT_H 1

/* Times how long a connection's packets spend inside the measured chassis.
 *
 * A whole round trip mostly shows how the other chassis are scheduled on the
 * core that they share.  This leaves them out.  It needs a window of one, so
 * that what comes out of the chassis is what last went in.  Other traffic
 * spoils the odd sample, which the median ignores. */

#include <stddef.h>
#include <stdint.h>

#define TRANSIT_MAX_SAMPLES 65536

struct transit {
    uint64_t entered_at;        /* TSC, or 0 if no packet is inside. */
    uint64_t cycles;            /* So far, for the current connection. */
    uint64_t samples[TRANSIT_MAX_SAMPLES];
    size_t n_samples;
};

void transit_reset(struct transit *);
void transit_packet_entered(struct transit *);
void transit_packet_left(struct transit *);
void transit_connection_completed(struct transit *);
uint64_t transit_median_ns(struct transit *);

#endif /* transit.h */
