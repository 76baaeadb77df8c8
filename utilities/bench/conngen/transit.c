/* SPDX-License-Identifier: Apache-2.0 */

#include "transit.h"

#include <stdlib.h>

#include <rte_cycles.h>

void
transit_reset(struct transit *transit)
{
    transit->entered_at = 0;
    transit->cycles = 0;
    transit->n_samples = 0;
}

void
transit_packet_entered(struct transit *transit)
{
    transit->entered_at = rte_rdtsc();
}

void
transit_packet_left(struct transit *transit)
{
    if (transit->entered_at) {
        transit->cycles += rte_rdtsc() - transit->entered_at;
        transit->entered_at = 0;
    }
}

void
transit_connection_completed(struct transit *transit)
{
    if (transit->n_samples < TRANSIT_MAX_SAMPLES) {
        transit->samples[transit->n_samples++] = transit->cycles;
    }
    transit->cycles = 0;
}

static int
compare_samples(const void *a_, const void *b_)
{
    const uint64_t *a = a_;
    const uint64_t *b = b_;

    return *a < *b ? -1 : *a > *b;
}

/* Returns the median time per connection, or 0 if none has completed. */
uint64_t
transit_median_ns(struct transit *transit)
{
    if (!transit->n_samples) {
        return 0;
    }
    qsort(transit->samples, transit->n_samples, sizeof *transit->samples,
          compare_samples);
    return (transit->samples[transit->n_samples / 2] * US_PER_S
            / (rte_get_tsc_hz() / MS_PER_S));
}
