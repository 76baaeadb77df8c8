/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_TABLE_H
#define SPILLWAY_TABLE_H 1

/* A compact hash table of the sessions of one port and one address family.
 *
 * Entries lie in the table itself, 15 to a bucket, with no pointer anywhere.
 * A separate array has a byte of each entry's hash, so a search reads an entry
 * only when it is very likely the one.  Each bucket counts the entries that
 * found it full and went on to the next, which tells a search when to stop and
 * spares us tombstones.
 *
 * The table is cut into shards.  Each has its own lock and grows by itself in
 * small steps, which keeps the table over 80% full and each pause short. */

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "conntrack-private.h"
#include "spillway/lock.h"

/* Time is kept in ticks, modulo 2**23 (24 days). */
#define SESSION_TICK_MSEC 250
#define SESSION_TICK_BITS 23
#define SESSION_MAX_TICKS ((1u << (SESSION_TICK_BITS - 1)) - 1)

/* The addresses and then the ports, in 32-bit words. */
#define SESSION_KEY4_WORDS 3
#define SESSION_KEY6_WORDS 9

struct session {
    /* Originator and responder.  For protocols other than TCP, only
     * 'peer[1].state' is used: it is nonzero once there was a reply. */
    struct tcp_peer peer[2];
    uint32_t expires : SESSION_TICK_BITS;
    uint32_t blocked : 1;
    uint32_t proto : 8;
    uint32_t key[];             /* In the original direction. */
};
BUILD_ASSERT_DECL(sizeof(struct session) + SESSION_KEY4_WORDS * 4 == 40);

/* What to search for. */
struct session_key {
    uint32_t words[SESSION_KEY6_WORDS];
    uint8_t proto;
    bool one_way;               /* Do not try the ends the other way round. */
    uint64_t hash;
};

#define SESSION_SHARD_BITS 9
#define SESSION_SHARDS (1 << SESSION_SHARD_BITS)
#define SESSION_BUCKET_SLOTS 15

struct session_bucket {
    uint8_t tags[SESSION_BUCKET_SLOTS];     /* 0 for an empty slot. */
    uint8_t n_overflowed;                   /* Sticks at UINT8_MAX. */
};

struct session_shard {
    /* These two are atomic for the sake of prefetching without the lock. */
    ATOMIC(struct session_bucket *) buckets;    /* The entries follow them. */
    atomic_uint32_t n_buckets;

    uint32_t n;
    atomic_flag lock;
    uint8_t pad[15];
};

struct session_table {
    struct session_shard shards[SESSION_SHARDS];
    size_t key_words;
};

/* A shard's memory, as of one moment. */
struct session_view {
    struct session_bucket *buckets;
    uint32_t n_buckets;
    size_t key_words;
};

struct session_table *session_table_create(size_t key_words);
void session_table_destroy(struct session_table *);
size_t session_table_bytes(struct session_table *);

/* These need the shard's lock. */
struct session *session_shard_insert(struct session_shard *,
                                     const struct session_key *,
                                     size_t key_words);
void session_shard_remove(struct session_shard *, struct session *,
                          size_t key_words);

/* Returns true to have the session removed. */
typedef bool session_visitor(const struct session *, void *aux);
size_t session_shard_sweep(struct session_shard *, size_t key_words,
                           session_visitor *, void *aux);

/* The rest is inline, so that 'key_words' is a constant on the packet path. */

extern uint64_t session_secret[4];

static inline uint32_t
session_ticks(long long msec)
{
    return msec / SESSION_TICK_MSEC;
}

/* Returns the ticks that 'session' has left, negative once it has expired. */
static inline int
session_ticks_left(const struct session *session, uint32_t now)
{
    enum { SHIFT = 32 - SESSION_TICK_BITS };

    return (int32_t) ((session->expires - now) << SHIFT) >> SHIFT;
}

static inline uint64_t
session_fold(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128) a * b;

    return (uint64_t) product ^ (uint64_t) (product >> 64);
}

static inline uint32_t
session_swap_ports(uint32_t ports)
{
    return ports << 16 | ports >> 16;
}

/* Returns a hash that is the same in both directions.  It is keyed, since
 * outsiders choose the input. */
static inline uint64_t
session_hash(const uint32_t words[], size_t key_words, uint8_t proto)
{
    size_t n = key_words / 2;
    uint32_t ports = words[2 * n];
    uint64_t a = (uint64_t) ports << 32;
    uint64_t b = (uint64_t) session_swap_ports(ports) << 32;

    for (size_t i = 0; i < n; i++) {
        a = session_fold((a ^ words[i]) ^ session_secret[0],
                         session_secret[1]);
        b = session_fold((b ^ words[n + i]) ^ session_secret[0],
                         session_secret[1]);
    }
    return session_fold((a + b + proto) ^ session_secret[2],
                        session_secret[3]);
}

static inline struct session_shard *
session_table_shard(struct session_table *table, uint64_t hash)
{
    return &table->shards[hash % SESSION_SHARDS];
}

static inline uint8_t
session_tag(uint64_t hash)
{
    uint8_t tag = hash >> SESSION_SHARD_BITS;

    return tag + !tag;
}

static inline struct session_view
session_shard_view(struct session_shard *shard, size_t key_words)
{
    struct session_view view = { .key_words = key_words };

    atomic_read_relaxed(&shard->buckets, &view.buckets);
    atomic_read_relaxed(&shard->n_buckets, &view.n_buckets);
    return view;
}

static inline uint32_t
session_view_home(const struct session_view *view, uint64_t hash)
{
    return (hash >> 32) * view->n_buckets >> 32;
}

static inline uint32_t
session_view_next(const struct session_view *view, uint32_t bucket)
{
    return bucket + 1 < view->n_buckets ? bucket + 1 : 0;
}

static inline size_t
session_size(size_t key_words)
{
    return sizeof(struct session) + key_words * sizeof(uint32_t);
}

static inline struct session *
session_view_at(const struct session_view *view, uint32_t bucket, int slot)
{
    size_t index = (size_t) bucket * SESSION_BUCKET_SLOTS + slot;

    return ALIGNED_CAST(struct session *,
                        (char *) &view->buckets[view->n_buckets]
                        + index * session_size(view->key_words));
}

/* Returns a bitmap of the slots of 'bucket' that have 'tag'. */
static inline unsigned int
session_bucket_match(const struct session_bucket *bucket, uint8_t tag)
{
    unsigned int map = 0;

#ifdef __SSE2__
    map = _mm_movemask_epi8(_mm_cmpeq_epi8(
        _mm_loadu_si128((const void *) bucket), _mm_set1_epi8(tag)));
#else
    for (int i = 0; i < SESSION_BUCKET_SLOTS; i++) {
        map |= (bucket->tags[i] == tag) << i;
    }
#endif
    return map & ((1u << SESSION_BUCKET_SLOTS) - 1);
}

/* Starts to fetch the bucket for 'hash'.  Needs no lock. */
static inline void
session_shard_prefetch(struct session_shard *shard, uint64_t hash)
{
    struct session_view view = session_shard_view(shard, 0);

    OVS_PREFETCH((const void *) ((uintptr_t) view.buckets
                                 + session_view_home(&view, hash)
                                   * sizeof *view.buckets));
}

/* Starts to fetch the entry that a session with 'hash' is most likely in, or
 * would be put in.  Needs the shard's lock. */
static inline void
session_shard_prefetch_entry(struct session_shard *shard, uint64_t hash,
                             size_t key_words)
{
    struct session_view view = session_shard_view(shard, key_words);
    uint32_t home = session_view_home(&view, hash);

    if (OVS_LIKELY(view.n_buckets)) {
        const struct session_bucket *bucket = &view.buckets[home];
        unsigned int same = session_bucket_match(bucket, session_tag(hash));
        unsigned int map = same ? same : session_bucket_match(bucket, 0);
        char *entry = (char *) session_view_at(
            &view, home, raw_ctz(map | 1u << SESSION_BUCKET_SLOTS));

        OVS_PREFETCH_WRITE(entry);
        OVS_PREFETCH_WRITE(entry + session_size(key_words) - 1);
    }
}

/* Returns the session for 'key', expired or not, or NULL.  Sets '*reversed' if
 * its ends are the other way round.  Needs the shard's lock. */
static inline ALWAYS_INLINE struct session *
session_shard_find(struct session_shard *shard, const struct session_key *key,
                   size_t key_words, bool *reversed)
{
    struct session_view view = session_shard_view(shard, key_words);
    uint32_t bucket = session_view_home(&view, key->hash);
    uint8_t tag = session_tag(key->hash);
    size_t n = key_words / 2;

    for (uint32_t left = view.n_buckets; left; left--) {
        unsigned int map = session_bucket_match(&view.buckets[bucket], tag);

        for (; map; map &= map - 1) {
            struct session *s = session_view_at(&view, bucket, raw_ctz(map));
            uint32_t ports = key->words[2 * n];
            uint32_t forward = s->key[2 * n] ^ ports;
            uint32_t backward = ((s->key[2 * n] ^ session_swap_ports(ports))
                                 | key->one_way);

            for (size_t i = 0; i < 2 * n; i++) {
                forward |= s->key[i] ^ key->words[i];
                backward |= s->key[i] ^ key->words[(i + n) % (2 * n)];
            }
            if (OVS_LIKELY((!forward | !backward) && s->proto == key->proto)) {
                *reversed = forward != 0;
                return s;
            }
        }
        if (!view.buckets[bucket].n_overflowed) {
            break;
        }
        bucket = session_view_next(&view, bucket);
    }
    return NULL;
}

#endif /* spillway/session/table.h */
