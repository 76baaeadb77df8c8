/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/session/table.h"

#include "entropy.h"
#include "ovs-thread.h"

/* A shard grows when it is MAX_LOAD percent full.  It doubles while it is
 * small, and then grows by an eighth. */
#define MAX_LOAD 92
#define SMALL_BUCKETS 32

uint64_t session_secret[4];

struct session_table *
session_table_create(size_t key_words)
{
    static struct ovsthread_once once = OVSTHREAD_ONCE_INITIALIZER;
    struct session_table *table = xzalloc_cacheline(sizeof *table);

    if (ovsthread_once_start(&once)) {
        get_entropy_or_die(session_secret, sizeof session_secret);

        /* Multipliers mix badly if they are small or even. */
        session_secret[1] |= UINT64_C(0x8000000000000001);
        session_secret[3] |= UINT64_C(0x8000000000000001);
        ovsthread_once_done(&once);
    }

    table->key_words = key_words;
    return table;
}

void
session_table_destroy(struct session_table *table)
{
    if (table) {
        for (size_t i = 0; i < SESSION_SHARDS; i++) {
            free(session_shard_view(&table->shards[i], 0).buckets);
        }
        free_cacheline(table);
    }
}

static size_t
view_bytes(const struct session_view *view)
{
    return view->n_buckets * (sizeof *view->buckets
                              + SESSION_BUCKET_SLOTS
                                * session_size(view->key_words));
}

size_t
session_table_bytes(struct session_table *table)
{
    size_t bytes = sizeof *table;

    for (size_t i = 0; i < SESSION_SHARDS; i++) {
        struct session_view view = session_shard_view(&table->shards[i],
                                                      table->key_words);
        bytes += view_bytes(&view);
    }
    return bytes;
}

static uint64_t
stored_hash(const struct session *session, size_t key_words)
{
    return session_hash(session->key, key_words, session->proto);
}

/* Takes a free slot for 'hash' in 'view', which must have one. */
static struct session *
view_claim(const struct session_view *view, uint64_t hash)
{
    for (uint32_t i = session_view_home(view, hash); ;
         i = session_view_next(view, i)) {
        struct session_bucket *bucket = &view->buckets[i];
        unsigned int empty = session_bucket_match(bucket, 0);

        if (empty) {
            bucket->tags[raw_ctz(empty)] = session_tag(hash);
            return session_view_at(view, i, raw_ctz(empty));
        }
        bucket->n_overflowed += bucket->n_overflowed < UINT8_MAX;
    }
}

static void
view_release(const struct session_view *view, uint32_t bucket, int slot)
{
    uint64_t hash = stored_hash(session_view_at(view, bucket, slot),
                                view->key_words);

    view->buckets[bucket].tags[slot] = 0;
    for (uint32_t i = session_view_home(view, hash); i != bucket;
         i = session_view_next(view, i)) {
        uint8_t *n_overflowed = &view->buckets[i].n_overflowed;

        *n_overflowed -= *n_overflowed < UINT8_MAX;
    }
}

/* checkpatch.py hangs on a loop header that fills one line of a macro. */
#define VIEW_FOR_EACH(BUCKET, SLOT, VIEW)               \
    for (uint32_t BUCKET = 0;                           \
         BUCKET < (VIEW)->n_buckets; BUCKET++)          \
        for (int SLOT = 0;                              \
             SLOT < SESSION_BUCKET_SLOTS; SLOT++)       \
            if ((VIEW)->buckets[BUCKET].tags[SLOT]      \
                != 0)

static void
shard_resize(struct session_shard *shard, uint32_t n_buckets, size_t key_words)
{
    struct session_view old = session_shard_view(shard, key_words);
    struct session_view new = { NULL, n_buckets, key_words };

    if (n_buckets) {
        new.buckets = xmalloc(view_bytes(&new));
        memset(new.buckets, 0, n_buckets * sizeof *new.buckets);

        VIEW_FOR_EACH (bucket, slot, &old) {
            const struct session *s = session_view_at(&old, bucket, slot);

            memcpy(view_claim(&new, stored_hash(s, key_words)), s,
                   session_size(key_words));
        }
    }

    atomic_store_relaxed(&shard->buckets, new.buckets);
    atomic_store_relaxed(&shard->n_buckets, new.n_buckets);
    free(old.buckets);
}

/* Adds and returns a session for 'key', which must have none yet.  Only its
 * key is filled in.  Other sessions in 'shard' may move. */
struct session *
session_shard_insert(struct session_shard *shard,
                     const struct session_key *key, size_t key_words)
{
    struct session_view view = session_shard_view(shard, key_words);
    uint64_t n = view.n_buckets;
    struct session *session;

    if (OVS_UNLIKELY(shard->n * UINT64_C(100)
                     >= n * SESSION_BUCKET_SLOTS * MAX_LOAD)) {
        shard_resize(shard, n < SMALL_BUCKETS ? MAX(1, 2 * n) : n + n / 8,
                     key_words);
        view = session_shard_view(shard, key_words);
    }

    shard->n++;
    session = view_claim(&view, key->hash);
    session->proto = key->proto;
    for (size_t i = 0; i < key_words; i++) {
        session->key[i] = key->words[i];
    }
    return session;
}

void
session_shard_remove(struct session_shard *shard, struct session *session,
                     size_t key_words)
{
    struct session_view view = session_shard_view(shard, key_words);
    size_t index = (((char *) session - (char *) session_view_at(&view, 0, 0))
                    / session_size(key_words));

    view_release(&view, index / SESSION_BUCKET_SLOTS,
                 index % SESSION_BUCKET_SLOTS);
    shard->n--;
}

/* Shows each session in 'shard' to 'visit', removes those that it asks for and
 * gives back memory that is no longer needed.  Returns how many it removed. */
size_t
session_shard_sweep(struct session_shard *shard, size_t key_words,
                    session_visitor *visit, void *aux)
{
    struct session_view view = session_shard_view(shard, key_words);
    size_t n_removed = 0;

    VIEW_FOR_EACH (bucket, slot, &view) {
        if (visit(session_view_at(&view, bucket, slot), aux)) {
            view_release(&view, bucket, slot);
            n_removed++;
        }
    }
    shard->n -= n_removed;

    /* Shrink from a quarter full to half full. */
    uint32_t needed = DIV_ROUND_UP(shard->n, SESSION_BUCKET_SLOTS);
    if (view.n_buckets > 4 * needed) {
        shard_resize(shard, 2 * needed, key_words);
    }
    return n_removed;
}
