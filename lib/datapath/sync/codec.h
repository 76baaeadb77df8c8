/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_CODEC_H
#define SPILLWAY_CODEC_H 1

/* The one format in which sessions leave a process, for another chassis or for
 * a file.  docs/wire.rst describes it. */

#include <stdbool.h>

struct ofpbuf;
struct session_record;

#define SYNC_VERSION 1
#define SYNC_MAX_RECORD_LEN 96

void sync_put_record(struct ofpbuf *, const struct session_record *);
bool sync_pull_record(struct ofpbuf *, struct session_record *);

#endif /* spillway/sync/codec.h */
