/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_VIEW_H
#define SPILLWAY_VIEW_H 1

/* The compiled classifiers of this chassis.
 *
 * A view is the part of the OpenFlow tables that applies to one kind of packet
 * in one direction of one port.  Translation asks for it, a background thread
 * compiles it, and a change to any flow in it destroys it before the change is
 * visible.  A packet carries the generation of the compilation that signed it
 * in its dp_hash, or 0, and the signature in its skb_priority.  Pushing a
 * tunnel header resets both.
 *
 * A flow for one address, which is what a change to an address set comes to,
 * spares the view.  Packets with that address go unsigned until the next
 * compilation takes over, and the others never notice. */

#include "bitmap.h"
#include "dp-packet.h"
#include "openvswitch/uuid.h"
#include "spillway/rules/program.h"
#include "versions.h"

struct json;

struct view_id {
    uint32_t port;
    uint16_t kind;              /* See key.h. */
    uint16_t outbound;
};

struct table_set {
    unsigned long bits[BITMAP_N_LONGS(RULES_N_TABLES)];
};

#define VIEW_MAX_EXCEPTIONS 64

/* Addresses whose flows have changed.  The packet path reads this as it grows,
 * so 'n' is written last. */
struct exceptions {
    atomic_uint n;
    uint8_t fields[VIEW_MAX_EXCEPTIONS];        /* RULES_SRC or RULES_DST. */
    rules_value addresses[VIEW_MAX_EXCEPTIONS];
};

struct compilation {
    struct view_id id;
    uint32_t generation;
    struct uuid bridge;
    struct pattern scope;
    struct table_set tables;
    struct exceptions exceptions;

    /* From the compiler. */
    ovs_version_t version;      /* Exact from this one on. */
    struct rules_program *program;
    const char *errors[RULES_N_TABLES];
    long long usec;
};

/* For the datapath.  A signer gathers packets until it is flushed. */
struct rules_signer {
    struct view_id id;
    struct compilation *compilation;
    size_t n;
    struct dp_packet *packets[RULES_MAX_KEYS];
    struct rules_key keys[RULES_MAX_KEYS];
};

static inline void
rules_signer_init(struct rules_signer *signer)
{
    signer->id = (struct view_id) { 0, 0, 0 };
    signer->n = 0;
}

void rules_signer_add(struct rules_signer *, struct dp_packet *, uint32_t port,
                      bool outbound);
void rules_signer_flush(struct rules_signer *);

/* For translation. */
bool exceptions_contain(struct exceptions *, const struct rules_key *);
matcher_lookup_func *views_lookup_func(void);
struct compilation *view_compilation(struct view_id);
void view_request(struct view_id, const struct uuid *bridge,
                  struct pattern scope, const struct table_set *);

/* For the compiler. */
struct compilation *views_await_request(void);
bool view_publish(struct compilation *);

/* For the rest of ovs-vswitchd. */
void views_flow_changed(uint8_t table_id, const struct minimatch *);
void views_forget_port(uint32_t port);
void views_configure(const char *setting);
const char *views_variant_name(void);
struct json *views_to_json(uint32_t port);

#endif /* spillway/rules/view.h */
