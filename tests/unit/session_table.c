/* SPDX-License-Identifier: Apache-2.0 */

/* The session table against a plain array, through growth, churn and decay. */

#include <config.h>

#include "random.h"
#include "spillway/session/table.h"

enum { N_KEYS = 400000 };

static bool present[N_KEYS];

static struct session_key
key_for(uint32_t i, size_t key_words, bool reversed)
{
    struct session_key key = { .proto = i % 2 ? IPPROTO_TCP : IPPROTO_UDP };
    size_t n = key_words / 2;
    uint32_t ports = (i / 2 % 1000) << 16 | 443;

    key.words[reversed ? n : 0] = 1 + i / 2000;
    key.words[2 * n] = reversed ? session_swap_ports(ports) : ports;
    key.hash = session_hash(key.words, key_words, key.proto);
    return key;
}

static struct session *
find(struct session_table *table, const struct session_key *key,
     bool *reversed)
{
    return session_shard_find(session_table_shard(table, key->hash), key,
                              table->key_words, reversed);
}

static void
toggle(struct session_table *table, uint32_t i)
{
    struct session_key key = key_for(i, table->key_words, false);
    struct session_shard *shard = session_table_shard(table, key.hash);
    bool reversed;

    if (present[i]) {
        session_shard_remove(shard, find(table, &key, &reversed),
                             table->key_words);
    } else {
        session_shard_insert(shard, &key, table->key_words)->peer[0].seqlo = i;
    }
    present[i] = !present[i];
}

static void
check(struct session_table *table)
{
    for (uint32_t i = 0; i < N_KEYS; i++) {
        bool backward = random_uint32() % 2;
        struct session_key key = key_for(i, table->key_words, backward);
        bool reversed = !backward;
        const struct session *session = find(table, &key, &reversed);

        ovs_assert(present[i] == (session != NULL));
        ovs_assert(!session
                   || (session->peer[0].seqlo == i && reversed == backward));

        key.one_way = true;
        session = find(table, &key, &reversed);
        ovs_assert(!session == (backward || !present[i]));
    }
}

static bool
is_at_least(const struct session *session, void *limit)
{
    uint32_t i = session->peer[0].seqlo;

    present[i] = i < *(uint32_t *) limit;
    return !present[i];
}

static void
sweep(struct session_table *table, uint32_t limit)
{
    for (size_t i = 0; i < SESSION_SHARDS; i++) {
        session_shard_sweep(&table->shards[i], table->key_words, is_at_least,
                            &limit);
    }
}

static void
test_table(size_t key_words)
{
    struct session_table *table = session_table_create(key_words);
    size_t empty = session_table_bytes(table);
    size_t full;

    for (uint32_t i = 0; i < N_KEYS; i++) {
        toggle(table, i);
    }
    check(table);
    full = session_table_bytes(table);
    ovs_assert(full < N_KEYS * session_size(key_words) * 13 / 10);

    for (uint32_t i = 0; i < 2 * N_KEYS; i++) {
        toggle(table, random_range(N_KEYS));
    }
    check(table);

    sweep(table, N_KEYS / 100);
    check(table);
    ovs_assert(session_table_bytes(table) < full / 10);

    sweep(table, 0);
    check(table);
    ovs_assert(session_table_bytes(table) == empty);
    session_table_destroy(table);
}

static void
test_clock_wraps(void)
{
    uint32_t now = (1u << SESSION_TICK_BITS) - 2;
    struct session session = { .expires = 3 };

    ovs_assert(session_ticks_left(&session, now) == 5);
    ovs_assert(session_ticks_left(&session, now + 5) == 0);
    ovs_assert(session_ticks_left(&session, now + 6) == -1);
}

int
main(void)
{
    random_set_seed(1);
    test_table(SESSION_KEY4_WORDS);
    test_table(SESSION_KEY6_WORDS);
    test_clock_wraps();
    return 0;
}
