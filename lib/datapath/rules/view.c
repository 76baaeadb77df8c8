/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/view.h"

#include "cmap.h"
#include "coverage.h"
#include "flow.h"
#include "hash.h"
#include "hindex.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/json.h"
#include "openvswitch/match.h"
#include "openvswitch/vlog.h"
#include "ovs-thread.h"
#include "spillway/rules/key.h"
#include "uuid.h"

VLOG_DEFINE_THIS_MODULE(spillway_rules);

COVERAGE_DEFINE(spillway_rules_invalidated);

static struct vlog_rate_limit rl = VLOG_RATE_LIMIT_INIT(1, 5);

struct view {
    struct cmap_node node;              /* In 'views'. */
    struct hindex_node metadata_node;   /* In 'by_metadata'. */
    struct ovs_list request_node;       /* In 'requests', or empty. */
    struct view_id id;
    struct uuid bridge;
    struct pattern scope;

    /* What the next compilation will have. */
    struct table_set tables;
    uint32_t generation;

    OVSRCU_TYPE(struct compilation *) compilation;
    struct compilation *upcoming;       /* With the compiler, or NULL. */
};

/* Comes after ofproto_mutex. */
static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;

/* The hash is the port's id. */
static struct cmap views = CMAP_INITIALIZER;
static struct ovs_list requests = OVS_LIST_INITIALIZER(&requests);
static pthread_cond_t requested = PTHREAD_COND_INITIALIZER;

/* So that a flow is only compared with the views of its logical switch. */
static struct hindex by_metadata = HINDEX_INITIALIZER(&by_metadata);

/* NULL while the classifier is off. */
static ATOMIC(const struct matcher_variant *) variant;

static const struct matcher_variant *
get_variant(void)
{
    const struct matcher_variant *v;

    atomic_read_relaxed(&variant, &v);
    return v;
}

/* Returns NULL while the classifier is off. */
matcher_lookup_func *
views_lookup_func(void)
{
    const struct matcher_variant *v = get_variant();

    return v ? v->lookup : NULL;
}

const char *
views_variant_name(void)
{
    const struct matcher_variant *v = get_variant();

    return v ? v->name : "off";
}

static bool
id_equals(struct view_id a, struct view_id b)
{
    return a.port == b.port && a.kind == b.kind && a.outbound == b.outbound;
}

static struct view *
view_find(struct view_id id)
{
    struct view *view;

    CMAP_FOR_EACH_WITH_HASH (view, node, id.port, &views) {
        if (id_equals(view->id, id)) {
            return view;
        }
    }
    return NULL;
}

/* Returns NULL, or a compilation that is exact, its exceptions apart, for any
 * tables version from its own on that the caller has seen. */
struct compilation *
view_compilation(struct view_id id)
{
    struct view *view = view_find(id);

    return view ? ovsrcu_get(struct compilation *, &view->compilation) : NULL;
}

static unsigned int
exceptions_count(struct exceptions *e)
{
    unsigned int n;

    atomic_read_explicit(&e->n, &n, memory_order_acquire);
    return n;
}

bool
exceptions_contain(struct exceptions *e, const struct rules_key *key)
{
    for (unsigned int i = exceptions_count(e); OVS_UNLIKELY(i); i--) {
        if (key->fields[e->fields[i - 1]] == e->addresses[i - 1]) {
            return true;
        }
    }
    return false;
}

/* Returns false if there is no room.  'c' may be NULL. */
static bool
add_exception(struct compilation *c, enum rules_field field,
              rules_value address)
    OVS_REQUIRES(mutex)
{
    struct exceptions *e = c ? &c->exceptions : NULL;
    unsigned int n = e ? exceptions_count(e) : 0;

    for (unsigned int i = 0; i < n; i++) {
        if (e->fields[i] == field && e->addresses[i] == address) {
            return true;
        }
    }
    if (e && n < VIEW_MAX_EXCEPTIONS) {
        e->fields[n] = field;
        e->addresses[n] = address;
        atomic_store_explicit(&e->n, n + 1, memory_order_release);
    }
    return n < VIEW_MAX_EXCEPTIONS;
}

/* Signs the packets that have been added. */
void
rules_signer_flush(struct rules_signer *s)
{
    matcher_lookup_func *lookup = views_lookup_func();
    uint32_t signatures[RULES_MAX_KEYS];

    if (s->n && lookup) {
        rules_program_sign(s->compilation->program, lookup, s->keys, s->n,
                           signatures);
        for (size_t i = 0; i < s->n; i++) {
            s->packets[i]->md.dp_hash = s->compilation->generation;
            s->packets[i]->md.skb_priority = signatures[i];
        }
    }
    s->n = 0;
}

/* Adds 'packet', an Ethernet frame whose ACLs are to be evaluated. */
void
rules_signer_add(struct rules_signer *s, struct dp_packet *packet,
                 uint32_t port, bool outbound)
{
    size_t slot = s->n;
    struct view_id id = {
        port, rules_key_from_packet(packet, &s->keys[slot]), outbound
    };

    packet->md.dp_hash = packet->md.skb_priority = 0;
    if (OVS_UNLIKELY(!id.kind)) {
        return;
    }

    if (!id_equals(id, s->id)) {
        rules_signer_flush(s);
        s->keys[0] = s->keys[slot];
        s->id = id;
        s->compilation = view_compilation(id);
    }
    if (s->compilation
        && !exceptions_contain(&s->compilation->exceptions, &s->keys[s->n])) {
        s->packets[s->n++] = packet;
        if (s->n == RULES_MAX_KEYS) {
            rules_signer_flush(s);
        }
    }
}

static void
compilation_destroy(struct compilation *c)
{
    if (c) {
        rules_program_destroy(c->program);
        pattern_destroy(c->scope);
        free(c);
    }
}

static void
set_compilation(struct view *view, struct compilation *c)
    OVS_REQUIRES(mutex)
{
    struct compilation *old = ovsrcu_get_protected(struct compilation *,
                                                   &view->compilation);

    ovsrcu_set(&view->compilation, c);
    if (old) {
        ovsrcu_postpone(compilation_destroy, old);
    }
}

static void
view_destroy(struct view *view)
    OVS_REQUIRES(mutex)
{
    set_compilation(view, NULL);
    cmap_remove(&views, &view->node, view->id.port);
    hindex_remove(&by_metadata, &view->metadata_node);
    ovs_list_remove(&view->request_node);
    pattern_destroy(view->scope);
    ovsrcu_postpone(free, view);
}

static uint32_t
hash_metadata(ovs_be64 metadata)
{
    return hash_uint64((OVS_FORCE uint64_t) metadata);
}

static struct view *
view_create(struct view_id id, const struct uuid *bridge, struct pattern scope)
    OVS_REQUIRES(mutex)
{
    struct view *view = xzalloc(sizeof *view);
    struct match match;

    match_init_catchall(&match);
    pattern_add_to_match(scope, &match);
    ovs_assert(match.wc.masks.metadata == OVS_BE64_MAX);

    view->id = id;
    view->bridge = *bridge;
    view->scope = pattern_clone(scope);
    ovs_list_init(&view->request_node);
    hindex_insert(&by_metadata, &view->metadata_node,
                  hash_metadata(match.flow.metadata));
    cmap_insert(&views, &view->node, id.port);
    return view;
}

/* Makes any compilation that is under way void. */
static void
view_enqueue(struct view *view)
    OVS_REQUIRES(mutex)
{
    static uint32_t generation;

    generation = generation == UINT32_MAX ? 1 : generation + 1;
    view->generation = generation;
    view->upcoming = NULL;
    ovs_list_remove(&view->request_node);
    ovs_list_push_back(&requests, &view->request_node);
    xpthread_cond_signal(&requested);
}

/* Asks for a view to be compiled with at least 'tables'.  'scope' must match
 * all of the metadata. */
void
view_request(struct view_id id, const struct uuid *bridge,
             struct pattern scope, const struct table_set *tables)
{
    ovs_mutex_lock(&mutex);

    struct view *view = view_find(id);
    bool grown = false;

    if (view && (!uuid_equals(&view->bridge, bridge)
                 || !pattern_equal(view->scope, scope))) {
        view_destroy(view);
        view = NULL;
    }
    if (!view && get_variant()) {
        view = view_create(id, bridge, scope);
    }

    for (size_t i = 0; view && i < ARRAY_SIZE(tables->bits); i++) {
        grown |= (tables->bits[i] & ~view->tables.bits[i]) != 0;
        view->tables.bits[i] |= tables->bits[i];
    }
    if (grown) {
        view_enqueue(view);
    }
    ovs_mutex_unlock(&mutex);
}

/* Waits for a request, and returns it for view_publish().  From now on, a
 * change to the view's flows is an exception to the result, or makes it
 * void. */
struct compilation *
views_await_request(void)
{
    struct compilation *c = xzalloc(sizeof *c);
    struct view *view;

    ovs_mutex_lock(&mutex);
    while (ovs_list_is_empty(&requests)) {
        ovs_mutex_cond_wait(&requested, &mutex);
    }
    view = CONTAINER_OF(ovs_list_pop_front(&requests), struct view,
                        request_node);
    ovs_list_init(&view->request_node);

    c->id = view->id;
    c->generation = view->generation;
    c->bridge = view->bridge;
    c->scope = pattern_clone(view->scope);
    c->tables = view->tables;
    view->upcoming = c;
    ovs_mutex_unlock(&mutex);
    return c;
}

/* Takes 'c' and puts it to use.  Returns false if it is void. */
bool
view_publish(struct compilation *c)
{
    ovs_mutex_lock(&mutex);

    struct view *view = view_find(c->id);
    bool current = view && view->generation == c->generation;

    if (current) {
        set_compilation(view, c);
        view->upcoming = NULL;
        if (exceptions_count(&c->exceptions)) {
            view_enqueue(view);
        }
    }
    ovs_mutex_unlock(&mutex);

    if (!current) {
        compilation_destroy(c);
    }
    return current;
}

/* Returns true if 'view' can outlive a change to the flow with 'minimatch'. */
static bool
make_exception(struct view *view, const struct minimatch *minimatch)
    OVS_REQUIRES(mutex)
{
    struct compilation *c = ovsrcu_get_protected(struct compilation *,
                                                 &view->compilation);
    bool ipv6 = view->id.kind & RULES_KIND_IPV6;
    rules_value exact = ipv6 ? ~(rules_value) 0 : UINT32_MAX;
    struct rules_key key, mask;
    struct match match;

    minimatch_expand(minimatch, &match);
    rules_key_from_flow(&match.flow, ipv6, &key);
    rules_key_from_flow(&match.wc.masks, ipv6, &mask);

    enum rules_field field = (mask.fields[RULES_SRC] == exact ? RULES_SRC
                                                              : RULES_DST);

    if (mask.fields[field] != exact
        || !add_exception(c, field, key.fields[field])
        || !add_exception(view->upcoming, field, key.fields[field])) {
        return false;
    }
    if (!view->upcoming && ovs_list_is_empty(&view->request_node)) {
        view_enqueue(view);
    }
    return true;
}

static void
check_flow(struct view *view, uint8_t table_id, const struct minimatch *match)
    OVS_REQUIRES(mutex)
{
    if (bitmap_is_set(view->tables.bits, table_id)
        && pattern_overlaps(view->scope, match)
        && !make_exception(view, match)) {
        COVERAGE_INC(spillway_rules_invalidated);
        view_destroy(view);
    }
}

/* Must be called under ofproto_mutex for each flow that is added or removed,
 * before the version that has the change is visible. */
void
views_flow_changed(uint8_t table_id, const struct minimatch *match)
{
    struct view *view;

    ovs_mutex_lock(&mutex);
    if (minimask_get_metadata_mask(match->mask) == OVS_BE64_MAX) {
        HINDEX_FOR_EACH_WITH_HASH_SAFE (
            view, metadata_node,
            hash_metadata(miniflow_get_metadata(match->flow)), &by_metadata) {
            check_flow(view, table_id, match);
        }
    } else {
        HINDEX_FOR_EACH_SAFE (view, metadata_node, &by_metadata) {
            check_flow(view, table_id, match);
        }
    }
    ovs_mutex_unlock(&mutex);
}

void
views_forget_port(uint32_t port)
{
    struct view *view;

    ovs_mutex_lock(&mutex);
    CMAP_FOR_EACH_WITH_HASH (view, node, port, &views) {
        view_destroy(view);
    }
    ovs_mutex_unlock(&mutex);
}

/* Applies other_config:spillway-classifier. */
void
views_configure(const char *setting)
{
    const struct matcher_variant *v, *chosen = NULL;
    struct ds choices = DS_EMPTY_INITIALIZER;
    struct view *view;

    for (v = matcher_variants; v->name && !chosen; v++) {
        if (v->is_available()) {
            ds_put_format(&choices, "%s, ", v->name);
            if (!strcmp(setting, "auto") || !strcmp(setting, v->name)) {
                chosen = v;
            }
        }
    }

    ovs_mutex_lock(&mutex);
    if (chosen) {
        atomic_store_relaxed(&variant, chosen);
    } else if (!strcmp(setting, "off")) {
        atomic_store_relaxed(&variant, NULL);
        HINDEX_FOR_EACH_SAFE (view, metadata_node, &by_metadata) {
            view_destroy(view);
        }
    } else {
        VLOG_WARN_RL(&rl, "other_config:spillway-classifier=%s is not one of "
                     "%sauto or off, which this CPU can run; keeping %s",
                     setting, ds_cstr(&choices), views_variant_name());
    }
    ovs_mutex_unlock(&mutex);
    ds_destroy(&choices);
}

static struct json *
compilation_to_json(const struct compilation *c)
{
    struct rules_program_stats stats = rules_program_stats(c->program);
    struct json *errors = json_object_create();
    struct json *json = json_object_create();

    for (int i = 0; i < RULES_N_TABLES; i++) {
        if (c->errors[i]) {
            json_object_put_nocopy(errors, xasprintf("table %d", i),
                                   json_string_create(c->errors[i]));
        }
    }
    json_object_put(json, "not_compiled", errors);
    json_object_put(json, "generation", json_integer_create(c->generation));
    json_object_put(json, "flows", json_integer_create(stats.n_flows));
    json_object_put(json, "rules", json_integer_create(stats.n_rules));
    json_object_put(json, "bytes", json_integer_create(stats.bytes));
    json_object_put(json, "compile_usec", json_integer_create(c->usec));
    return json;
}

/* Describes the views of 'port' that are in use. */
struct json *
views_to_json(uint32_t port)
{
    struct json *json = json_object_create();
    struct view *view;

    CMAP_FOR_EACH_WITH_HASH (view, node, port, &views) {
        const struct compilation *c = ovsrcu_get(struct compilation *,
                                                 &view->compilation);
        int proto = view->id.kind & RULES_KIND_PROTO;

        if (c) {
            char *name = xasprintf("%s-%s%d", c->id.outbound ? "out" : "in",
                                   (proto == IPPROTO_TCP ? "tcp"
                                    : proto == IPPROTO_UDP ? "udp"
                                    : proto == IPPROTO_SCTP ? "sctp" : "icmp"),
                                   c->id.kind & RULES_KIND_IPV6 ? 6 : 4);

            json_object_put_nocopy(json, name, compilation_to_json(c));
        }
    }
    return json;
}
