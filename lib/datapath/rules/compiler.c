/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/compiler.h"

#include "ofproto/ofproto-dpif.h"
#include "ofproto/ofproto-dpif-upcall.h"
#include "ovs-rcu.h"
#include "ovs-thread.h"
#include "spillway/rules/array.h"
#include "spillway/rules/key.h"
#include "spillway/rules/view.h"
#include "timeval.h"

/* Appends to 'rules[table_id]' a reference to each flow in the view, and sets
 * the version.  Flows may change meanwhile, but if one of these does, then it
 * is an exception or the view is gone. */
static void
take_snapshot(struct compilation *c, struct ofpbuf rules[])
{
    struct ofproto_dpif *ofproto = ofproto_dpif_lookup_by_uuid(&c->bridge);
    struct rule *rule;
    size_t id;

    if (!ofproto) {
        return;
    }

    /* Waits for a change that began before the view did. */
    ovs_mutex_lock(&ofproto_mutex);
    c->version = ofproto_dpif_get_tables_version(ofproto);
    ovs_mutex_unlock(&ofproto_mutex);

    BITMAP_FOR_EACH_1 (id, ofproto->up.n_tables, c->tables.bits) {
        CLS_FOR_EACH_TARGET (rule, cr, &ofproto->up.tables[id].cls, NULL,
                             c->version) {
            if (pattern_overlaps(c->scope, &rule->cr.match)
                && ofproto_rule_try_ref(rule)) {
                array_append(&rules[id], &rule, sizeof rule);
            }
        }
    }
}

static void
compile_table(struct compilation *c, uint8_t id, struct rule *rules[],
              size_t n)
{
    struct rules_flow *flows = xmalloc(n * sizeof *flows);

    for (size_t i = 0; i < n; i++) {
        flows[i] = (struct rules_flow) {
            .match = &rules[i]->cr.match,
            .ofpacts = rules[i]->actions->ofpacts,
            .ofpacts_len = rules[i]->actions->ofpacts_len,
            .priority = rules[i]->cr.priority,
        };
    }

    /* The main thread sometimes waits for all others to quiesce. */
    ovsrcu_quiesce_start();
    c->errors[id] = rules_program_add_table(c->program, id, flows, n);
    ovsrcu_quiesce_end();

    for (size_t i = 0; i < n; i++) {
        ofproto_rule_unref(rules[i]);
    }
    free(flows);
}

static void
compile(struct compilation *c)
{
    struct ofpbuf rules[RULES_N_TABLES];
    long long start = time_usec();
    size_t id;

    BITMAP_FOR_EACH_1 (id, RULES_N_TABLES, c->tables.bits) {
        ofpbuf_init(&rules[id], 0);
    }
    c->version = OVS_VERSION_MAX;
    take_snapshot(c, rules);

    c->program = rules_program_create(c->scope, c->id.kind & RULES_KIND_IPV6);
    BITMAP_FOR_EACH_1 (id, RULES_N_TABLES, c->tables.bits) {
        compile_table(c, id, rules[id].data,
                      rules[id].size / sizeof(struct rule *));
        ofpbuf_uninit(&rules[id]);
    }
    c->usec = time_usec() - start;
}

static void *
compiler_main(void *aux OVS_UNUSED)
{
    pthread_detach(pthread_self());
    for (;;) {
        ovsrcu_quiesce_start();

        struct compilation *c = views_await_request();
        struct uuid bridge = c->bridge;

        ovsrcu_quiesce_end();
        compile(c);
        if (view_publish(c)) {
            struct ofproto_dpif *ofproto;

            /* Clears away the megaflows that were made in the meantime. */
            ofproto = ofproto_dpif_lookup_by_uuid(&bridge);
            if (ofproto) {
                udpif_revalidate(ofproto->backer->udpif);
            }
        }
    }
    OVS_NOT_REACHED();
}

void
rules_compiler_start(void)
{
    static struct ovsthread_once once = OVSTHREAD_ONCE_INITIALIZER;

    if (ovsthread_once_start(&once)) {
        ovs_thread_create("rules", compiler_main, NULL);
        ovsthread_once_done(&once);
    }
}
