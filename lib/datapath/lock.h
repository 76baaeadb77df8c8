/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_LOCK_H
#define SPILLWAY_LOCK_H 1

/* A one-byte inline lock for sections of a few dozen instructions, where an
 * ovs_mutex or ovs_spin would cost more than the work.  Zero is unlocked. */

#include <sched.h>

#include "ovs-atomic.h"
#include "util.h"

#define SPILLWAY_LOCK_SPINS 256

static inline void
spillway_lock(atomic_flag *lock)
{
    unsigned int spins = 0;

    while (OVS_UNLIKELY(atomic_flag_test_and_set_explicit(
                            lock, memory_order_acquire))) {
        /* The holder may be waiting for this very core. */
        if (++spins > SPILLWAY_LOCK_SPINS) {
            sched_yield();
        }
    }
}

static inline void
spillway_unlock(atomic_flag *lock)
{
    atomic_flag_clear_explicit(lock, memory_order_release);
}

#endif /* spillway/lock.h */
