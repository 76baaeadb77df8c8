/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/slots/link.h"

#include "random.h"
#include "spillway/settings.h"
#include "spillway/wire/wire.h"

#define SUSPECT_PROBES 3
#define SUSPECT_INTERVALS 4
#define SPARSE_INTERVALS 40
#define BACKOFF_PROBES 250
#define BACKOFF_INTERVALS 25
#define DOWN_PROBES 10
#define DOWN_USEC (1000 * 1000)

struct probe {
    ovs_16aligned_be32 key;
    ovs_16aligned_be32 nonce;
    ovs_16aligned_be32 epoch;
};

static long long
probe_interval(void)
{
    return spillway_setting(SETTING_PROBE_INTERVAL) * 1000LL;
}

static long long
age(atomic_llong *when, long long now)
{
    long long then;

    atomic_read_relaxed(when, &then);
    return now - then;
}

static uint32_t
link_key(struct link *link)
{
    uint32_t key;

    atomic_read_explicit(&link->key, &key, memory_order_acquire);
    return key;
}

static enum link_answer
link_answer(struct link *link)
{
    unsigned int answer;

    atomic_read_relaxed(&link->answer, &answer);
    return answer;
}

struct link *
links_find(struct links *links, uint32_t key)
{
    for (size_t i = 0; i < LINKS_PER_PORT; i++) {
        if (link_key(&links->links[i]) == key) {
            return &links->links[i];
        }
    }
    return NULL;
}

/* Makes 'links' hold the 'n' members in 'keys', keeping what it knows of
 * those that stay.  One thread at a time may call this. */
void
links_set_members(struct links *links, const uint32_t keys[], size_t n)
{
    for (size_t i = 0; i < LINKS_PER_PORT; i++) {
        struct link *link = &links->links[i];
        bool stays = false;

        for (size_t j = 0; j < n; j++) {
            stays |= keys[j] == link_key(link);
        }
        if (!stays) {
            atomic_store_relaxed(&link->key, 0);
        }
    }

    for (size_t i = 0; i < n; i++) {
        struct link *link = (links_find(links, keys[i])
                             ? NULL : links_find(links, 0));
        if (link) {
            atomic_store_relaxed(&link->nonce, random_uint32());
            atomic_store_relaxed(&link->answer, LINK_NO_ANSWER);
            atomic_count_set(&link->n_unanswered, 0);
            atomic_count_set(&link->n_unready, 0);
            atomic_store_relaxed(&link->probed_at, 0);
            atomic_store_explicit(&link->key, keys[i], memory_order_release);
        }
    }
}

/* Takes note of a WIRE_ANSWER, and sets '*changed' if it differs from the
 * last.  Returns false if it answers no probe of ours. */
bool
links_answered(struct links *links, const struct dp_packet *packet,
               bool *changed)
{
    const struct probe *probe = wire_control_payload(packet, sizeof *probe);
    enum link_answer answer = wire_data(packet->md.pkt_mark);
    struct link *link;
    uint32_t nonce;

    if (!probe || answer < LINK_READY || answer > LINK_STALE) {
        return false;
    }
    link = links_find(links, ntohl(get_16aligned_be32(&probe->key)));
    if (!link) {
        return false;
    }
    atomic_read_relaxed(&link->nonce, &nonce);
    if (nonce != ntohl(get_16aligned_be32(&probe->nonce))) {
        return false;
    }

    *changed = answer != link_answer(link);
    atomic_store_relaxed(&link->answer, answer);
    atomic_count_set(&link->n_unanswered, 0);
    if (answer == LINK_READY) {
        atomic_count_set(&link->n_unready, 0);
    }
    return true;
}

static bool
is_silent(struct link *link, long long now)
{
    unsigned int n = atomic_count_get(&link->n_unanswered);
    int patience = n >= SUSPECT_PROBES ? SUSPECT_INTERVALS : SPARSE_INTERVALS;

    return n && age(&link->waiting_since, now) >= patience * probe_interval();
}

enum link_health
link_health(struct link *link, long long now)
{
    enum link_answer answer = link_answer(link);
    bool silent = is_silent(link, now);

    if (silent && atomic_count_get(&link->n_unanswered) >= DOWN_PROBES
        && age(&link->waiting_since, now) >= DOWN_USEC) {
        return LINK_DOWN;
    }
    return (answer == LINK_NO_ANSWER || answer == LINK_STALE ? LINK_UNKNOWN
            : silent ? LINK_SUSPECT
            : answer == LINK_READY ? LINK_HEALTHY
            : LINK_RELUCTANT);
}

bool
link_has_answered(struct link *link)
{
    return link_answer(link) != LINK_NO_ANSWER;
}

bool
link_is_stale(struct link *link)
{
    return link_answer(link) == LINK_STALE;
}

/* Returns true if the member has long been silent, or is leaving. */
bool
link_is_down(struct link *link, long long now)
{
    return (link_answer(link) == LINK_LEAVING
            || link_health(link, now) == LINK_DOWN);
}

const char *
link_describe(struct link *link, long long now)
{
    static const char *const names[] = {
        [LINK_HEALTHY] = "ready",
        [LINK_RELUCTANT] = "busy",
        [LINK_SUSPECT] = "suspect",
        [LINK_UNKNOWN] = "unknown",
        [LINK_DOWN] = "down",
    };
    enum link_health health = link_health(link, now);

    return (link_answer(link) == LINK_LEAVING ? "leaving"
            : link_is_stale(link) && health != LINK_DOWN ? "stale"
            : names[health]);
}

bool
link_probe_is_due(struct link *link, long long now)
{
    int backoff = (atomic_count_get(&link->n_unready) >= BACKOFF_PROBES
                   ? BACKOFF_INTERVALS : 1);

    return age(&link->probed_at, now) >= backoff * probe_interval();
}

/* Returns a probe, header included, if one is due, otherwise NULL.  The caller
 * must send it. */
struct dp_packet *
link_probe(struct link *link, uint32_t epoch, long long now)
{
    struct dp_packet *packet;
    struct probe *probe;
    uint32_t nonce;

    if (!link_probe_is_due(link, now)) {
        return NULL;
    }

    bool deaf = !link_has_answered(link) || is_silent(link, now);

    atomic_store_relaxed(&link->probed_at, now);
    if (!atomic_count_get(&link->n_unanswered)) {
        atomic_store_relaxed(&link->waiting_since, now);
    }
    atomic_count_inc(&link->n_unanswered);
    atomic_count_inc(&link->n_unready);

    atomic_read_relaxed(&link->nonce, &nonce);
    packet = wire_control_new(sizeof *probe, (void **) &probe);
    put_16aligned_be32(&probe->key, htonl(link_key(link)));
    put_16aligned_be32(&probe->nonce, htonl(nonce));
    put_16aligned_be32(&probe->epoch, htonl(epoch));
    wire_control_push(packet,
                      wire_word(WIRE_PROBE, deaf ? LINK_PROBE_DEAF : 0));
    return packet;
}

uint32_t
link_message_get_epoch(const struct dp_packet *packet)
{
    const struct probe *probe = wire_control_payload(packet, sizeof *probe);

    return probe ? ntohl(get_16aligned_be32(&probe->epoch)) : 0;
}

void
link_message_set_epoch(struct dp_packet *packet, uint32_t epoch)
{
    struct probe *probe = wire_control_payload(packet, sizeof *probe);

    if (probe) {
        put_16aligned_be32(&probe->epoch, htonl(epoch));
    }
}
