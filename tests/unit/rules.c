/* SPDX-License-Identifier: Apache-2.0 */

/* Checks the compiled classifier against brute force, against OVS's own
 * classifier, and against OVS's packet parser. */

#include <config.h>
#undef NDEBUG

#include <stdio.h>

#include "classifier.h"
#include "dp-packet.h"
#include "flow.h"
#include "openvswitch/match.h"
#include "openvswitch/ofp-actions.h"
#include "random.h"
#include "spillway/rules/array.h"
#include "spillway/rules/atom.h"
#include "spillway/rules/key.h"
#include "spillway/rules/program.h"

/* The widest variant's logic, for CPUs that cannot run its instructions. */
#define LOOKUP_NAME lookup_64_bytes
#define LOOKUP_BYTES 64
#define LOOKUP_TARGET
#include "spillway/rules/matcher-lookup.h"

static matcher_lookup_func *lookup;

static bool
one_in(int n)
{
    return !random_range(n);
}

/* Matchers. */

/* Values are often close to each other, and to the ends of the field. */
static rules_value
random_value(int bits)
{
    rules_value max = rules_value_max(bits);
    rules_value near = (rules_value) random_range(64) << (bits - 6);

    return (one_in(20) ? 0 : one_in(20) ? max
            : (near + random_range(bits == 16 ? 1024 : 64) - 8) & max);
}

static struct term
random_term(int bits)
{
    rules_value mask = ~(rules_value) 0 << random_range(one_in(9) ? bits : 4);

    if (bits == 16 && one_in(100)) {
        mask &= random_uint16();
    }
    mask &= rules_value_max(bits);
    return (struct term) { random_value(bits) & mask, mask };
}

struct plain_rule {
    struct term terms[N_RULES_FIELDS][4];
    size_t n_terms[N_RULES_FIELDS];
};

static bool
plain_matches(const struct plain_rule *rule, const struct rules_key *key)
{
    for (int f = 0; f < N_RULES_FIELDS; f++) {
        bool any = false;

        for (size_t i = 0; i < rule->n_terms[f]; i++) {
            any |= ((key->fields[f] & rule->terms[f][i].mask)
                    == rule->terms[f][i].value);
        }
        if (!any) {
            return false;
        }
    }
    return true;
}

static void
test_matcher(size_t n, bool ipv6, bool ties)
{
    struct matcher_rule *rules = xcalloc(n, sizeof *rules);
    struct plain_rule *plain = xcalloc(n, sizeof *plain);
    struct hmap pool;
    unsigned int unused_fields = random_range(15);
    uint32_t result = 1, rank = 1;
    struct ofpbuf ranges;

    hmap_init(&pool);
    ofpbuf_init(&ranges, 0);
    for (size_t i = 0; i < n; i++) {
        for (int f = 0; f < N_RULES_FIELDS; f++) {
            int bits = rules_field_bits(f, ipv6);
            bool used = !(unused_fields & 1 << f) && !one_in(n);

            plain[i].n_terms[f] = used ? 1 + random_range(4) : 1;
            for (size_t j = 0; used && j < plain[i].n_terms[f]; j++) {
                plain[i].terms[f][j] = random_term(bits);
            }
            ranges_from_terms(plain[i].terms[f], plain[i].n_terms[f], bits,
                              &ranges);
            rules[i].sets[f] = atom_get(&pool, ranges.data, ranges.size);
        }
        if (one_in(1 + n / 20)) {
            result++;
            rank += !ties || one_in(3);
        }
        rules[i].result = result;
        rules[i].rank = rank;
    }

    uint32_t tie = ties ? result + 1 : 0;
    struct matcher *m = matcher_create(rules, n, ipv6, tie, SIZE_MAX);

    ovs_assert(!matcher_create(rules, n, ipv6, tie, matcher_bytes(m) - 1));
    for (int round = 0; round < 8; round++) {
        struct rules_key keys[RULES_MAX_KEYS];
        uint32_t results[RULES_MAX_KEYS];

        for (size_t k = 0; k < RULES_MAX_KEYS; k++) {
            const struct plain_rule *near = &plain[random_range(n)];

            for (int f = 0; f < N_RULES_FIELDS; f++) {
                int bits = rules_field_bits(f, ipv6);
                const struct term *t = &near->terms[f][0];

                keys[k].fields[f] = rules_value_max(bits) & (
                    one_in(8) ? t->value - 1
                    : one_in(8) ? (t->value | ~t->mask) + random_range(2)
                    : t->value | (random_value(bits) & ~t->mask));
            }
        }
        lookup(m, keys, RULES_MAX_KEYS, results);

        for (size_t k = 0; k < RULES_MAX_KEYS; k++) {
            const struct matcher_rule *first = NULL;
            uint32_t expected = 0;

            for (size_t i = 0; i < n; i++) {
                if (!plain_matches(&plain[i], &keys[k])) {
                    continue;
                } else if (!first) {
                    first = &rules[i];
                    expected = first->result;
                } else if (rules[i].rank == first->rank
                           && rules[i].result != first->result) {
                    expected = tie;
                }
            }
            ovs_assert(results[k] == expected);
        }
    }

    matcher_destroy(m);
    ofpbuf_uninit(&ranges);
    atom_pool_destroy(&pool);
    free(plain);
    free(rules);
}

/* Programs. */

struct test_flow {
    struct cls_rule cr;
    struct ofpbuf ofpacts;
    struct ovs_list node;
};

struct test_table {
    struct classifier cls;
    struct ovs_list flows;
    struct match scope;
    struct ofpbuf scope_words;
    bool ipv6;
};

static void
table_init(struct test_table *t, bool ipv6)
{
    classifier_init(&t->cls, flow_segment_u64s);
    ovs_list_init(&t->flows);
    t->ipv6 = ipv6;
    match_init_catchall(&t->scope);
    match_set_reg(&t->scope, 15, 1);
    match_set_dl_type(&t->scope, htons(ipv6 ? ETH_TYPE_IPV6 : ETH_TYPE_IP));
    ofpbuf_init(&t->scope_words, 0);
    pattern_from_match(&t->scope, &t->scope_words);
}

static struct pattern
table_scope(const struct test_table *t)
{
    return pattern_at(t->scope_words.data, t->scope_words.size);
}

static void
table_uninit(struct test_table *t)
{
    struct test_flow *f;

    LIST_FOR_EACH (f, node, &t->flows) {
        classifier_remove(&t->cls, &f->cr);
    }
    classifier_destroy(&t->cls);
    ovsrcu_quiesce();
    LIST_FOR_EACH_POP (f, node, &t->flows) {
        cls_rule_destroy(&f->cr);
        ofpbuf_uninit(&f->ofpacts);
        free(f);
    }
    ofpbuf_uninit(&t->scope_words);
}

/* Returns the flow, which is new and has no actions or else is there. */
static struct test_flow *
table_get(struct test_table *t, const struct match *match, int priority)
{
    const struct cls_rule *old = classifier_find_match_exactly(
        &t->cls, match, priority, OVS_VERSION_MIN);
    struct test_flow *f;

    if (old) {
        return CONTAINER_OF(old, struct test_flow, cr);
    }
    f = xmalloc(sizeof *f);
    cls_rule_init(&f->cr, match, priority);
    ofpbuf_init(&f->ofpacts, 0);
    ovs_list_push_back(&t->flows, &f->node);
    classifier_insert(&t->cls, &f->cr, OVS_VERSION_MIN, NULL, 0);
    return f;
}

static void
add_plain(struct test_table *t, const struct match *match, int priority,
          int action)
{
    struct test_flow *f = table_get(t, match, priority);

    if (!f->ofpacts.size) {
        ofpact_put_SET_QUEUE(&f->ofpacts)->queue_id = action;
    }
}

/* Conjunctions share a flow, as they do in OVN. */
static void
add_clause(struct test_table *t, const struct match *match, int priority,
           struct cls_conjunction new)
{
    struct test_flow *f = table_get(t, match, priority);
    struct cls_conjunction conjs[256];
    struct ofpact_conjunction *c;
    const struct ofpact *a;
    size_t n = 0;

    OFPACT_FOR_EACH (a, f->ofpacts.data, f->ofpacts.size) {
        if (a->type != OFPACT_CONJUNCTION) {
            return;
        }
        c = ofpact_get_CONJUNCTION(a);
        conjs[n++] = (struct cls_conjunction) {
            c->id, c->clause, c->n_clauses
        };
    }
    c = ofpact_put_CONJUNCTION(&f->ofpacts);
    c->id = new.id;
    c->clause = new.clause;
    c->n_clauses = new.n_clauses;
    conjs[n++] = new;
    cls_rule_set_conjunctions(&f->cr, conjs, n);
}

static const char *
table_compile(const struct test_table *t, struct rules_program *p, uint8_t id)
{
    const struct test_flow *f;
    struct ofpbuf flows;
    const char *error;

    ofpbuf_init(&flows, 0);
    LIST_FOR_EACH (f, node, &t->flows) {
        struct rules_flow flow = {
            &f->cr.match, f->ofpacts.data, f->ofpacts.size, f->cr.priority
        };

        if (pattern_overlaps(table_scope(t), &f->cr.match)) {
            array_append(&flows, &flow, sizeof flow);
        }
    }
    error = rules_program_add_table(p, id, flows.data,
                                    flows.size / sizeof(struct rules_flow));
    ofpbuf_uninit(&flows);
    return error;
}

/* Only the last 4 bits of a field vary, so that matches overlap. */
static void
set_field(struct match *m, enum rules_field f, bool ipv6, int value, int mask)
{
    struct in6_addr value6 = in6addr_any, mask6 = in6addr_exact;
    uint32_t mask32 = ~0xfu | mask;

    value6.s6_addr[15] = value;
    mask6.s6_addr[15] = mask32;
    if (f >= RULES_SRC_PORT) {
        (f == RULES_SRC_PORT ? match_set_tp_src_masked
         : match_set_tp_dst_masked)(m, htons(value), htons(mask32));
    } else if (ipv6) {
        (f == RULES_SRC ? match_set_ipv6_src_masked
         : match_set_ipv6_dst_masked)(m, &value6, &mask6);
    } else {
        (f == RULES_SRC ? match_set_nw_src_masked
         : match_set_nw_dst_masked)(m, htonl(value), htonl(mask32));
    }
}

/* Fields past the compiled ones are residual. */
enum { FIELD_REG = N_RULES_FIELDS, FIELD_MAC, FIELD_PORT, N_FIELDS };

static void
constrain(struct match *m, int field, bool ipv6)
{
    if (field == FIELD_REG) {
        match_set_reg_masked(m, 0, random_range(4), 1 + random_range(2));
    } else if (field == FIELD_MAC) {
        struct eth_addr mac = eth_addr_zero;

        mac.ea[1] = random_range(2);
        mac.ea[5] = random_range(2);
        match_set_dl_src(m, mac);
    } else if (field == FIELD_PORT) {
        match_set_reg(m, 15, 1 + one_in(3));
    } else {
        set_field(m, field, ipv6, random_range(16),
                  one_in(8) ? random_range(16) : 0xf << (1 + random_range(3)));
    }
}

static void
random_match(struct match *m, bool ipv6, int rarity)
{
    match_init_catchall(m);
    for (int field = 0; field < N_FIELDS; field++) {
        if (one_in(field < N_RULES_FIELDS ? rarity : 6)) {
            constrain(m, field, ipv6);
        }
    }
}

/* Most are as OVN writes them, and the rest odd in some way. */
static void
add_conjunction(struct test_table *t, uint32_t id, int priority)
{
    int n_clauses = 2 + one_in(3);
    struct match common, m;

    random_match(&common, t->ipv6, 12);
    for (int clause = 0; clause < n_clauses; clause++) {
        int field = random_range(one_in(8) ? N_FIELDS : N_RULES_FIELDS);

        for (int i = one_in(30) ? 0 : 1 + random_range(3); i--;) {
            m = common;
            constrain(&m, one_in(30) ? random_range(N_FIELDS) : field,
                      t->ipv6);
            add_clause(t, &m, priority + one_in(60),
                       (struct cls_conjunction) { id, clause, n_clauses });
        }
    }
    for (int i = one_in(15) ? random_range(3) : 1; i--;) {
        m = common;
        if (one_in(10)) {
            constrain(&m, random_range(N_FIELDS), t->ipv6);
        }
        match_set_conj_id(&m, id);
        add_plain(t, &m, priority + (one_in(15) ? random_range(7) - 3 : 0),
                  random_range(3));
    }
}

struct probe {
    struct flow flow;
    uint32_t signature;
    const struct test_flow *found;
};

static void
sign_probe(const struct rules_program *p, bool ipv6, struct probe *probe)
{
    struct rules_key key;

    rules_key_from_flow(&probe->flow, ipv6, &key);
    rules_program_sign(p, lookup, &key, 1, &probe->signature);
}

static bool
same_actions(const struct test_flow *a, const struct test_flow *b)
{
    return a && b ? ofpbuf_equal(&a->ofpacts, &b->ofpacts) : a == b;
}

static bool
agree(const struct flow *a, const struct flow *b, const struct flow *masks)
{
    uint64_t diff = 0;

    for (size_t i = 0; i < FLOW_U64S; i++) {
        diff |= ((flow_u64_value(a, i) ^ flow_u64_value(b, i))
                 & flow_u64_value(masks, i));
    }
    return !diff;
}

static size_t n_settled, n_unsettled, n_shared;

/* Every probe that a megaflow would cover must have its actions. */
static void
check_table(const struct rules_program *p, uint8_t id, struct test_table *t,
            struct probe probes[], size_t n)
{
    for (size_t i = 0; i < n; i++) {
        const struct cls_rule *cr = classifier_lookup(
            &t->cls, OVS_VERSION_MIN, &probes[i].flow, NULL, NULL);

        probes[i].found = cr ? CONTAINER_OF(cr, struct test_flow, cr) : NULL;
    }

    for (const struct probe *a = probes; a < &probes[n]; a++) {
        const struct test_flow *f = a->found;
        struct rules_outcome outcome;
        struct flow_wildcards wc;

        flow_wildcards_init_catchall(&wc);
        if (!rules_program_explain(p, id, a->signature, &a->flow, &wc.masks,
                                   &outcome)) {
            n_unsettled++;
            continue;
        }
        n_settled++;
        ovs_assert(outcome.priority == (f ? f->cr.priority : -1));
        ovs_assert(!f || (outcome.actions_hash
                          == hash_bytes(f->ofpacts.data, f->ofpacts.size, 0)));
        ovs_assert(!wc.masks.tp_src && !wc.masks.tp_dst);

        for (const struct probe *b = probes; b < a; b++) {
            if (a->signature == b->signature
                && agree(&a->flow, &b->flow, &wc.masks)) {
                n_shared++;
                ovs_assert(same_actions(f, b->found));
            }
        }
    }
}

static void
test_random_tables(bool ipv6)
{
    enum { N_TABLES = 2, N_PROBES = 150 };
    static struct probe probes[N_PROBES];
    struct test_table tables[N_TABLES];
    struct rules_program *p = NULL;
    struct match m;

    for (int id = 0; id < N_TABLES; id++) {
        struct test_table *t = &tables[id];
        int priorities = one_in(3) ? 3 : 40;

        table_init(t, ipv6);
        for (int i = random_range(10); i--;) {
            int priority = 5 + random_range(priorities);
            int action = random_range(3), field = random_range(N_FIELDS);

            random_match(&m, ipv6, 2);
            do {
                add_plain(t, &m, priority, action);
                constrain(&m, field, ipv6);
            } while (one_in(2));
        }
        for (int i = random_range(6); i; i--) {
            add_conjunction(t, i + one_in(30), 5 + random_range(priorities));
        }
        p = p ? p : rules_program_create(table_scope(t), ipv6);
        table_compile(t, p, id);
    }

    for (size_t i = 0; i < N_PROBES; i++) {
        m = tables[0].scope;
        for (int f = 0; f < N_RULES_FIELDS; f++) {
            set_field(&m, f, ipv6, random_range(16), 0xf);
        }
        constrain(&m, FIELD_MAC, ipv6);
        m.flow.regs[0] = random_range(4);
        probes[i].flow = m.flow;
        sign_probe(p, ipv6, &probes[i]);
    }
    for (int id = 0; id < N_TABLES; id++) {
        check_table(p, id, &tables[id], probes, N_PROBES);
        table_uninit(&tables[id]);
    }
    rules_program_destroy(p);
}

/* Compiles 'n' flows for one address each, which have 'n_ports' ports and
 * 'n_macs' MAC addresses among them. */
static const char *
compile_many(size_t n, int n_ports, int n_macs,
             struct rules_program_stats *stats)
{
    static struct probe probes[200];
    struct rules_program *p;
    struct test_table t;
    const char *error;

    table_init(&t, false);
    for (size_t i = 0; i < n; i++) {
        struct match m = t.scope;
        struct eth_addr mac;

        eth_addr_from_uint64(i % n_macs, &mac);
        match_set_dl_src(&m, mac);
        match_set_nw_src(&m, htonl(random_uint32()));
        match_set_tp_dst(&m, htons(i % n_ports));
        add_plain(&t, &m, 1, 0);

        struct probe *probe = &probes[random_range(ARRAY_SIZE(probes))];

        probe->flow = m.flow;
        probe->flow.nw_src ^= htonl(one_in(2));
    }

    p = rules_program_create(table_scope(&t), false);
    error = table_compile(&t, p, 0);
    *stats = rules_program_stats(p);
    for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
        sign_probe(p, false, &probes[i]);
    }
    n_unsettled = 0;
    check_table(p, 0, &t, probes, ARRAY_SIZE(probes));
    ovs_assert(n_unsettled == (error ? ARRAY_SIZE(probes) : 0));

    rules_program_destroy(p);
    table_uninit(&t);
    return error;
}

static void
test_sizes(void)
{
    struct rules_program_stats stats;

    ovs_assert(!compile_many(50000, 1, 1, &stats));
    ovs_assert(stats.n_rules == 1 && stats.bytes < 1 << 20);
    ovs_assert(!compile_many(10000, 10000, 1, &stats));
    ovs_assert(stats.n_rules == 10000 && stats.bytes < 2 << 20);

    ovs_assert(!compile_many(5000, 1, 32, &stats));
    ovs_assert(strstr(compile_many(5000, 1, 33, &stats), "signature"));
    ovs_assert(!stats.n_rules);
    ovs_assert(strstr(compile_many(5000, 1, 2000, &stats), "other than"));
}

/* Keys. */

/* Damages and truncates packets.  Whenever one has a key, it is the flow's. */
static void
test_keys(void)
{
    static const uint8_t protos[] = {
        IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_ICMP, IPPROTO_ICMPV6,
        IPPROTO_FRAGMENT, IPPROTO_HOPOPTS,
    };
    size_t n_keys = 0, n = 200000;

    for (size_t i = 0; i < n; i++) {
        bool ipv6 = one_in(2);
        size_t l3_len = ipv6 ? IPV6_HEADER_LEN : IP_HEADER_LEN;
        size_t l4_len = random_range(32);
        struct rules_key key, expected;
        struct dp_packet packet;
        struct flow flow;
        uint8_t *frame, *l3;

        dp_packet_init(&packet, 0);
        frame = dp_packet_put_uninit(&packet, 100);
        random_bytes(frame, 100);
        put_unaligned_be16((void *) &frame[12],
                           htons(ipv6 ? ETH_TYPE_IPV6 : ETH_TYPE_IP));
        l3 = frame + ETH_HEADER_LEN;
        l3[0] = ipv6 ? 0x60 : 0x45;
        memset(&l3[2], 0, 6);
        l3[ipv6 ? 5 : 3] = ipv6 ? l4_len : l3_len + l4_len;
        l3[ipv6 ? 6 : 9] = protos[random_range(ARRAY_SIZE(protos))];
        l3[l3_len + 12] = (4 + random_range(4)) << 4;
        if (one_in(3)) {
            frame[12 + random_range(12)] ^= 1 << random_range(8);
        }
        dp_packet_set_size(&packet, (one_in(4) ? random_range(100)
                                     : ETH_HEADER_LEN + l3_len + l4_len));

        int kind = rules_key_from_packet(&packet, &key);

        if (kind) {
            n_keys++;
            flow_extract(&packet, &flow);
            rules_key_from_flow(&flow, ipv6, &expected);
            ovs_assert(kind == rules_kind_of_flow(&flow));
            ovs_assert(!memcmp(&key, &expected, sizeof key));
        }
        dp_packet_uninit(&packet);
    }
    ovs_assert(n_keys > n / 10);
}

static void
test_variant(const char *name, matcher_lookup_func *func)
{
    static const size_t sizes[] = { 1, 2, 9, 100, 512, 513, 1500 };

    lookup = func;
    for (int i = 0; i < 8 * ARRAY_SIZE(sizes); i++) {
        test_matcher(sizes[i / 8], i & 1, i & 2);
    }

    n_settled = n_unsettled = n_shared = 0;
    for (int i = 0; i < 400; i++) {
        test_random_tables(i & 1);
    }
    printf("%s: %"PRIuSIZE" lookups settled, %"PRIuSIZE" not, %"PRIuSIZE" "
           "pairs in one megaflow\n", name, n_settled, n_unsettled, n_shared);
    ovs_assert(n_unsettled && n_settled > n_unsettled);
    ovs_assert(n_shared > n_settled);
    test_sizes();
}

/* The optional argument is a seed. */
int
main(int argc, char *argv[])
{
    random_set_seed(argc > 1 ? atoi(argv[1]) : 1);
    for (const struct matcher_variant *v = matcher_variants; v->name; v++) {
        if (v->is_available()) {
            test_variant(v->name, v->lookup);
        } else {
            printf("%s: this CPU cannot run it\n", v->name);
        }
    }
    test_variant("64 bytes, portable", lookup_64_bytes);
    test_keys();
    return 0;
}
