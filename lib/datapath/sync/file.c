/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/sync/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "byte-order.h"
#include "dirs.h"
#include "openvswitch/ofpbuf.h"
#include "openvswitch/vlog.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"
#include "spillway/sync/codec.h"
#include "timeval.h"

VLOG_DEFINE_THIS_MODULE(spillway_sync);

#define MAGIC 0x53505753        /* "SPWS". */
#define MAX_BLOCK (64 * 1024)

/* How long restored sessions wait for their port's flows before they go to
 * stock conntrack, where they are as safe but take more room. */
#define HOLD_MSEC (60 * 1000)

/* The file is a sequence of blocks, each this header and then records. */
struct block_header {
    ovs_be32 magic;
    ovs_be16 version;
    ovs_be16 zone;
    ovs_be64 saved_at;          /* Wall clock, in milliseconds. */
    ovs_be32 length;
    uint8_t pad[4];
};

static char *
file_name(void)
{
    return xasprintf("%s/spillway-sessions", ovs_rundir());
}

static void
write_block(FILE *file, uint16_t zone, struct ofpbuf *records)
{
    struct block_header header = {
        .magic = htonl(MAGIC),
        .version = htons(SYNC_VERSION),
        .zone = htons(zone),
        .saved_at = htonll(time_wall_msec()),
        .length = htonl(records->size),
    };

    ignore(fwrite(&header, sizeof header, 1, file));
    ignore(fwrite(records->data, records->size, 1, file));
    ofpbuf_clear(records);
}

static size_t
save_zone(FILE *file, uint16_t zone)
{
    struct session_dump *dump = session_dump_start(zone, true);
    const struct session_record *record;
    struct ofpbuf records;
    size_t n = 0;

    ofpbuf_init(&records, MAX_BLOCK);
    for (; (record = session_dump_next(dump)); n++) {
        if (records.size + SYNC_MAX_RECORD_LEN > MAX_BLOCK) {
            write_block(file, zone, &records);
        }
        sync_put_record(&records, record);
    }
    write_block(file, zone, &records);
    ofpbuf_uninit(&records);
    session_dump_done(dump);
    return n;
}

/* Stops tracking and saves all sessions, if there are any zones. */
void
sync_file_save(void)
{
    char *name = file_name();
    FILE *file = NULL;
    size_t n = 0;

    sessions_freeze();
    for (int zone = 0; zone <= UINT16_MAX && sessions_are_attached(); zone++) {
        if (session_zone_find(zone)) {
            if (!file) {
                file = fdopen(creat(name, 0600), "w");
            }
            if (!file) {
                VLOG_ERR("%s: cannot save sessions (%s)", name,
                         ovs_strerror(errno));
                break;
            }
            n += save_zone(file, zone);
        }
    }

    if (file) {
        if (ferror(file) | fclose(file)) {
            VLOG_ERR("%s: some sessions were not saved (%s)", name,
                     ovs_strerror(errno));
        } else {
            VLOG_INFO("%s: saved %"PRIuSIZE" sessions", name, n);
        }
    }
    free(name);
}

/* Returns false if 'records' has something else in it. */
static bool
restore_block(const struct block_header *header, struct ofpbuf *records,
              size_t *n)
{
    struct session_zone *zone = session_zone_ref(ntohs(header->zone));
    long long saved_at = ntohll(header->saved_at);
    long long elapsed = MAX(0, time_wall_msec() - saved_at);
    long long now = time_msec();
    struct session_record record;

    session_zone_hold(zone, now + HOLD_MSEC);
    while (sync_pull_record(records, &record)) {
        if (record.lifetime > elapsed) {
            record.lifetime -= elapsed;
            session_import(zone, &record, now);
            (*n)++;
        }
    }
    session_zone_unref(zone);
    return !records->size;
}

/* Takes in what sync_file_save() left, and deletes it. */
void
sync_file_restore(void)
{
    char *name = file_name();
    FILE *file = fopen(name, "r");

    if (file) {
        void *data = xmalloc(MAX_BLOCK);
        struct block_header header;
        bool ok = true;
        size_t n = 0;

        /* First, so that a stale file is never read twice. */
        unlink(name);

        while (ok && fread(&header, sizeof header, 1, file)) {
            struct ofpbuf records = ofpbuf_const_initializer(
                data, ntohl(header.length));

            ok = (header.magic == htonl(MAGIC)
                  && header.version == htons(SYNC_VERSION)
                  && records.size <= MAX_BLOCK
                  && fread(data, 1, records.size, file) == records.size
                  && restore_block(&header, &records, &n));
        }
        if (!ok) {
            VLOG_WARN("%s: the rest is damaged or of another version", name);
        }
        VLOG_INFO("%s: restored %"PRIuSIZE" sessions", name, n);
        free(data);
        fclose(file);
    }
    free(name);
}
