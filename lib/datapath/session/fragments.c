/* SPDX-License-Identifier: Apache-2.0 */

/* Holds fragments until their datagram is whole.
 *
 * This is OVS's reassembler, but not stock conntrack's instance of it, which
 * gives finished fragments to whichever caller comes next.  They would then
 * take that caller's actions. */

#include <config.h>
#include "spillway/session/zone.h"

static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;
static struct ipf *ipf OVS_GUARDED_BY(mutex);

/* Follows the "dpctl/ipf-set-*" commands. */
static void
copy_settings(void)
    OVS_REQUIRES(mutex)
{
    struct ipf_status stock;

    ipf_get_status(conntrack_ipf_ctx(session_conntrack), &stock);
    ipf_set_max_nfrags(ipf, stock.nfrag_max);
    ipf_set_enabled(ipf, false, stock.v4.enabled);
    ipf_set_enabled(ipf, true, stock.v6.enabled);
    ipf_set_min_frag(ipf, false, stock.v4.min_frag_size);
    ipf_set_min_frag(ipf, true, stock.v6.min_frag_size);
}

/* Consumes 'fragment'.  If its datagram is now whole, or never can be, passes
 * that to 'track'.  Returns the fragments that have got their state from this,
 * in an array that the caller must free, and their number in '*np'. */
struct dp_packet **
session_reassemble(struct dp_packet *fragment, ovs_be16 dl_type, uint16_t zone,
                   long long now,
                   void (*track)(struct dp_packet_batch *, void *aux),
                   void *aux, size_t *np)
{
    struct dp_packet **done = NULL;
    struct dp_packet_batch batch;
    size_t allocated = 0;

    ovs_mutex_lock(&mutex);
    if (!ipf) {
        ipf = ipf_init();
    }
    copy_settings();

    dp_packet_batch_init_packet(&batch, fragment);
    ipf_preprocess_conntrack(ipf, &batch, now, dl_type, zone,
                             session_conntrack->hash_basis);
    track(&batch, aux);

    for (*np = 0; ; dp_packet_batch_init(&batch)) {
        struct dp_packet *packet;

        ipf_postprocess_conntrack(ipf, &batch, now, dl_type);
        if (dp_packet_batch_is_empty(&batch)) {
            break;
        }

        /* Those that come back untracked are anyone's, and have timed out. */
        DP_PACKET_BATCH_FOR_EACH (i, packet, &batch) {
            if (!(packet->md.ct_state & CS_TRACKED)) {
                dp_packet_delete(packet);
                continue;
            } else if (*np >= allocated) {
                done = x2nrealloc(done, &allocated, sizeof *done);
            }
            done[(*np)++] = packet;
        }
    }
    ovs_mutex_unlock(&mutex);
    return done;
}
