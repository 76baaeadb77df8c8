/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ODP_H
#define SPILLWAY_ODP_H 1

/* The remote_fe datapath action, OVS_ACTION_ATTR_REMOTE_FE.  It never changes
 * the packets that later actions see. */

#include "spillway/wire/wire.h"

struct ds;
struct hmap;
struct nlattr;
struct ofpbuf;

#define ODP_REMOTE_FE_OPS                                                     \
    /* Sends 'word' to the slot's member, or runs "then" if none is ready. */ \
    OP(SEND, "send")                                                          \
    /* Tracks packets and sends their state to the slot's member. */          \
    OP(TRACK, "track")                                                        \
    /* Applies pre-actions or verdicts.  "then" runs for packets that pass. */\
    OP(RESUME, "resume")                                                      \
    /* Sends 'word' and 'context' to the only member, the backend. */         \
    OP(FORWARD, "forward")                                                    \
    /* Runs "then" if the listener with key 'seed' hears us; else forwards. */\
    OP(DIRECT, "direct")                                                      \
    /* Counts packets and runs "then". */                                     \
    OP(COUNT, "count")                                                        \
    /* Answers probes with 'word' through "then".  If they come to a frontend \
     * from a sender, the only member is the backend. */                      \
    OP(ANSWER, "answer")                                                      \
    /* Probes the members that are not known to be ready. */                  \
    OP(PROBE, "probe")                                                        \
    /* Imports sessions, and acknowledges them through "then". */             \
    OP(IMPORT, "import")

enum odp_remote_fe_op {
#define OP(ENUM, NAME) ODP_REMOTE_FE_##ENUM,
    ODP_REMOTE_FE_OPS
#undef OP
};

/* The action's attributes, in this order. */
enum {
    ODP_REMOTE_FE_ATTR_PARAMS = 1,  /* struct odp_remote_fe. */
    ODP_REMOTE_FE_ATTR_MEMBER,      /* struct odp_member, then actions. */
    ODP_REMOTE_FE_ATTR_THEN,        /* Actions; optional. */
};

#define ODP_F_TRACK     0x1         /* Resume: the packets need a session. */
#define ODP_F_FRAGMENTS 0x2         /* Resume: and they are fragments. */
#define ODP_F_FRONTEND  0x4         /* Answer: as a frontend. */
#define ODP_F_ALL       0x80        /* Probe: the healthy members too. */

struct odp_remote_fe {
    uint8_t op;
    uint8_t counter;                /* "enum port_counter" for each packet. */
    uint16_t zone;
    uint32_t id;
    uint32_t flags;                 /* ODP_F_*. */
    uint32_t word;
    uint32_t keep;                  /* Bits to copy from the packet's word. */
    uint32_t seed;
    struct wire_context context;
};

#define ODP_MAX_MEMBERS 32

/* A member's actions send a packet through its tunnel.  There are none while
 * its next hop is unresolved. */
struct odp_member {
    uint32_t key;
    uint32_t pin;
    uint16_t max_size;              /* Of a message; 0 if unknown. */
    uint8_t role;                   /* "enum remote_fe_role". */
    uint8_t pad;
};

struct odp_actions {
    const struct nlattr *actions;
    size_t len;
};

/* The action, taken apart. */
struct odp_remote_fe_view {
    const struct odp_remote_fe *params;
    const struct odp_member *members[ODP_MAX_MEMBERS];
    struct odp_actions routes[ODP_MAX_MEMBERS];
    size_t n_members;
    struct odp_actions then;        /* 'then.actions' is NULL if absent. */
};

bool odp_remote_fe_decode(const struct nlattr *, struct odp_remote_fe_view *);

/* For odp-util.c.  'parse_list' parses actions up to a closing parenthesis and
 * returns their length, or a negative errno value, as the parser here does. */
typedef int odp_list_parser(void *aux, const char *, struct ofpbuf *);

void odp_remote_fe_format(struct ds *, const struct nlattr *,
                          const struct hmap *portno_names);
int odp_remote_fe_parse(const char *, struct ofpbuf *actions,
                        odp_list_parser *parse_list, void *aux);

#endif /* spillway/offload/odp.h */
