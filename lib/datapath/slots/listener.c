/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/slots/listener.h"

#include "hash.h"
#include "packets.h"
#include "spillway/settings.h"

#define LISTENER_INTERVALS 10

/* Each holds a key, and below it the millisecond of that chassis's last probe.
 * One that another displaces only seems not to hear. */
static atomic_uint64_t listeners[1 << 16];

uint32_t
listener_key(const struct in6_addr *tunnel_address)
{
    return hash_bytes(tunnel_address, sizeof *tunnel_address, 0);
}

void
listener_probed(uint32_t key, bool deaf, long long now)
{
    uint64_t entry = (uint64_t) key << 32 | (uint32_t) (now / 1000);

    atomic_store_relaxed(&listeners[key % ARRAY_SIZE(listeners)],
                         deaf ? 0 : entry);
}

bool
listener_hears(uint32_t key, long long now)
{
    int limit = LISTENER_INTERVALS * spillway_setting(SETTING_PROBE_INTERVAL);
    uint64_t entry;

    atomic_read_relaxed(&listeners[key % ARRAY_SIZE(listeners)], &entry);

    /* Another thread's clock may be a little ahead. */
    int32_t age = (uint32_t) (now / 1000) - (uint32_t) entry;

    return entry >> 32 == key && age > -limit && age <= limit;
}
