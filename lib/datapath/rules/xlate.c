/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/xlate.h"

#include "coverage.h"
#include "ofproto/ofproto-dpif-xlate.h"
#include "openvswitch/vlog.h"
#include "spillway/rules/key.h"
#include "spillway/rules/view.h"
#include "uuid.h"

VLOG_DEFINE_THIS_MODULE(spillway_rules_xlate);

COVERAGE_DEFINE(spillway_rules_unsettled);

static struct vlog_rate_limit rl = VLOG_RATE_LIMIT_INIT(1, 5);

/* Where OVN keeps the logical ports. */
#define INPORT_REG 14
#define OUTPORT_REG 15

struct rules_xlate {
    const struct xlate_ext *ext;
    struct view_id id;
    struct ofpbuf scope;
    struct rules_key key;

    const struct compilation *compilation;  /* If it signed the packet. */
    uint32_t signature;

    const struct ofproto_dpif *ofproto;     /* Of the first lookup. */
    struct table_set tables;                /* Those looked in. */
    bool incomplete;                        /* The view lacks one of them. */
    struct compilation *newest;
};

static struct pattern
scope_of(const struct rules_xlate *x)
{
    return pattern_at(x->scope.data, x->scope.size);
}

static void
init_scope(struct rules_xlate *x, const struct flow *flow)
{
    int reg = x->id.outbound ? INPORT_REG : OUTPORT_REG;
    struct match match;

    match_init_catchall(&match);
    match_set_metadata(&match, flow->metadata);
    match_set_reg(&match, reg, flow->regs[reg]);
    match_set_dl_type(&match, flow->dl_type);
    match_set_nw_proto(&match, flow->nw_proto);
    match_set_nw_frag_masked(&match, 0, FLOW_NW_FRAG_MASK);
    ofpbuf_init(&x->scope, 0);
    pattern_from_match(&match, &x->scope);
}

/* Checks what the datapath did.  A packet can also come from ofproto/trace. */
static bool
has_signature(const struct rules_xlate *x, matcher_lookup_func *lookup)
{
    uint32_t signature;

    rules_program_sign(x->newest->program, lookup, &x->key, 1, &signature);
    return signature == x->signature;
}

/* Takes the signature out of the flow, whose logical switch and port must be
 * loaded.  Returns the state for the lookups that evaluate the port's ACLs, or
 * NULL if the classifier has no part in them. */
struct rules_xlate *
rules_xlate_start(const struct xlate_ext *ext, uint32_t port, bool outbound)
{
    matcher_lookup_func *lookup = views_lookup_func();
    struct flow *flow = &ext->xin->flow;
    uint32_t signature = flow->skb_priority;
    uint32_t generation = flow->dp_hash;
    int kind = rules_kind_of_flow(flow);

    /* Even without a signature, so that no two kinds of megaflow overlap. */
    ext->wc->masks.dp_hash = ext->wc->masks.skb_priority = UINT32_MAX;
    flow->dp_hash = ext->base_flow->dp_hash = 0;
    flow->skb_priority = ext->base_flow->skb_priority = 0;
    if (!kind || !lookup) {
        return NULL;
    }

    struct rules_xlate *x = xzalloc(sizeof *x);

    x->ext = ext;
    x->id = (struct view_id) { port, kind, outbound };
    x->signature = signature;
    init_scope(x, flow);
    rules_key_from_flow(flow, kind & RULES_KIND_IPV6, &x->key);

    x->newest = view_compilation(x->id);
    if (x->newest && !pattern_equal(x->newest->scope, scope_of(x))) {
        x->newest = NULL;
    }

    if (x->newest && x->newest->generation == generation
        && !exceptions_contain(&x->newest->exceptions, &x->key)) {
        if (x->newest->version <= ext->xin->tables_version
            && has_signature(x, lookup)) {
            x->compilation = x->newest;
        }
    } else if (x->newest) {
        /* Such a megaflow is still right, but no longer likely to be hit, and
         * its mask slows down every lookup. */
        xlate_ext_expire(ext);
    }

    /* A datapath flow can match what follows only along with these. */
    if (x->compilation && (is_icmpv4(flow, NULL) || is_icmpv6(flow, NULL))) {
        ext->wc->masks.tp_src = ext->wc->masks.tp_dst = htons(UINT8_MAX);
    }
    return x;
}

/* A wrong class would give other packets a wrong verdict, so make sure. */
static bool
is_real_outcome(const struct rules_xlate *x, uint8_t table_id,
                const struct rules_outcome *outcome)
{
    const struct rule *rule = rule_from_cls_rule(classifier_lookup(
        &x->ofproto->up.tables[table_id].cls, x->ext->xin->tables_version,
        &x->ext->xin->flow, NULL, NULL));

    return (!rule ? outcome->priority < 0
            : (rule->cr.priority == outcome->priority
               && (hash_bytes(rule->actions->ofpacts,
                              rule->actions->ofpacts_len, 0)
                   == outcome->actions_hash)));
}

/* Comes before a lookup of the flow, as it is now, in one table.  Returns true
 * if the wildcards are taken care of, so that the lookup can leave them be. */
bool
rules_xlate_lookup(struct rules_xlate *x, const struct ofproto_dpif *ofproto,
                   uint8_t table_id)
{
    const struct compilation *c = x->compilation;
    const struct flow *flow = &x->ext->xin->flow;
    struct rules_outcome outcome;
    struct rules_key key;

    if (!x->ofproto) {
        x->ofproto = ofproto;
    }

    /* An action that changes a field also unwildcards it, so if the key is
     * intact here then it is for the whole megaflow. */
    rules_key_from_flow(flow, x->id.kind & RULES_KIND_IPV6, &key);
    if (ofproto != x->ofproto || table_id >= ofproto->up.n_tables
        || memcmp(&key, &x->key, sizeof key)
        || !pattern_matches(scope_of(x), flow)) {
        return false;
    }

    bitmap_set1(x->tables.bits, table_id);
    if (!x->newest || !uuid_equals(&x->newest->bridge, &ofproto->uuid)
        || !bitmap_is_set(x->newest->tables.bits, table_id)) {
        x->incomplete = true;
        return false;
    } else if (!c) {
        return false;
    } else if (!rules_program_explain(c->program, table_id, x->signature, flow,
                                      &x->ext->wc->masks, &outcome)) {
        COVERAGE_INC(spillway_rules_unsettled);
        return false;
    } else if (!is_real_outcome(x, table_id, &outcome)) {
        VLOG_ERR_RL(&rl, "the classifier disagrees with table %"PRIu8" about "
                    "a packet of port id %#"PRIx32"; set other_config:"
                    "spillway-classifier=off and report this bug",
                    table_id, x->id.port);
        return false;
    }
    return true;
}

/* Frees 'x', and asks for the tables that were not compiled. */
void
rules_xlate_finish(struct rules_xlate *x)
{
    if (x->incomplete) {
        view_request(x->id, &x->ofproto->uuid, scope_of(x), &x->tables);
    }
    ofpbuf_uninit(&x->scope);
    free(x);
}
