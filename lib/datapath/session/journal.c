/* SPDX-License-Identifier: Apache-2.0 */

/* Remembers which sessions of a zone change while it is being copied. */

#include <config.h>
#include "spillway/session/zone.h"

#include "timeval.h"

#define JOURNAL_SIZE 16384

struct session_journal {
    atomic_flag lock;
    bool overflowed;
    size_t head, tail;
    struct conn_key keys[JOURNAL_SIZE];
};

/* Calls come in pairs.  One thread at a time may call this and
 * session_journal_next(). */
void
session_journal_enable(struct session_zone *zone, bool enable)
{
    struct session_journal *journal
        = ovsrcu_get_protected(struct session_journal *, &zone->journal);

    if (enable && !zone->n_journal_readers++) {
        ovsrcu_set(&zone->journal, xzalloc(sizeof *journal));
    } else if (!enable && !--zone->n_journal_readers) {
        ovsrcu_set(&zone->journal, NULL);
        ovsrcu_postpone(free, journal);
    }
}

void
session_journal_add(struct session_journal *journal,
                    const struct conn_key *key)
{
    spillway_lock(&journal->lock);
    if (journal->head - journal->tail < JOURNAL_SIZE) {
        memcpy(&journal->keys[journal->head++ % JOURNAL_SIZE], key,
               sizeof *key);
    } else {
        journal->overflowed = true;
    }
    spillway_unlock(&journal->lock);
}

/* Stores the next changed session, as it is now, in 'record'.  Returns false
 * if there is none.  Sets '*overflowed' if some changes went unrecorded. */
bool
session_journal_next(struct session_zone *zone, struct session_record *record,
                     bool *overflowed)
{
    struct session_journal *journal
        = ovsrcu_get_protected(struct session_journal *, &zone->journal);

    for (;;) {
        struct conn_key key;
        bool empty;

        spillway_lock(&journal->lock);
        *overflowed |= journal->overflowed;
        journal->overflowed = false;
        empty = journal->head == journal->tail;
        if (!empty) {
            memcpy(&key, &journal->keys[journal->tail++ % JOURNAL_SIZE],
                   sizeof key);
        }
        spillway_unlock(&journal->lock);

        if (empty) {
            return false;
        } else if (session_zone_get(zone, &key, record, time_msec())) {
            return true;
        }
    }
}
