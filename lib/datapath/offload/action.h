/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ACTION_H
#define SPILLWAY_ACTION_H 1

/* The remote_fe OpenFlow action.  spillway(7) describes its operations.
 *
 * The action owns those that follow it in its list: each operation says for
 * which packets, if any, they run. */

#include "openvswitch/ofp-errors.h"
#include "openvswitch/types.h"

struct ds;
struct ofpact_remote_fe;
struct ofpbuf;

#define REMOTE_FE_OPS           \
    OP(TRACK,    "track")       \
    OP(SEND,     "send")        \
    OP(RESUME,   "resume")      \
    OP(EVALUATE, "evaluate")    \
    OP(VERDICT,  "verdict")     \
    OP(IMPORT,   "import")      \
    OP(DECLARE,  "declare")     \
    OP(PROBE,    "probe")       \
    OP(SYNC,     "sync")

enum remote_fe_op {
#define OP(ENUM, NAME) REMOTE_FE_##ENUM,
    REMOTE_FE_OPS
#undef OP
    N_REMOTE_FE_OPS
};

#define REMOTE_FE_FLAGS                                                      \
    FLAG(OUTBOUND, 0, "outbound")                                            \
    FLAG(STANDBY,  1, "standby")   /* The role is not, or no longer, used. */\
    FLAG(BACKEND,  2, "as_backend")                                          \
    FLAG(FRONTEND, 3, "as_frontend")                                         \
    FLAG(SENDER,   4, "as_sender")                                           \
    FLAG(HEIR,     5, "as_heir")   /* The port is migrating here. */

enum remote_fe_flags {
#define FLAG(ENUM, BIT, NAME) REMOTE_FE_F_##ENUM = 1 << BIT,
    REMOTE_FE_FLAGS
#undef FLAG
};

#define REMOTE_FE_ROLES         \
    ROLE(FRONTEND, "frontend")  \
    ROLE(PINNED,   "pinned")    \
    ROLE(RETIRED,  "retired")   \
    ROLE(BACKEND,  "backend")   \
    ROLE(HEIR,     "heir")      \
    ROLE(ALIAS,    "alias")     /* One more tunnel to another member. */

enum remote_fe_role {
#define ROLE(ENUM, NAME) MEMBER_##ENUM,
    REMOTE_FE_ROLES
#undef ROLE
    N_MEMBER_ROLES
};

#define REMOTE_FE_MAX_MEMBERS 128
#define REMOTE_FE_MAX_ALIASES 64
#define REMOTE_FE_MAX_NAME 255

/* Where OVN keeps the other logical port of an inbound packet, and whether
 * ovn-controller made the packet.  Both travel with it. */
#define REMOTE_FE_PEER_REG 14
#define REMOTE_FE_FLAG_REG 10
#define REMOTE_FE_FLAG_BIT 19

struct remote_fe_member {
    enum remote_fe_role role;
    const char *name;           /* Of the chassis. */
    ofp_port_t port;            /* Its tunnel. */
    uint32_t pin;               /* MEMBER_PINNED: the flow's hash. */
};

struct remote_fe {
    enum remote_fe_op op;
    uint8_t flags;
    uint8_t direct_table;       /* REMOTE_FE_EVALUATE; 0 for none. */
    uint16_t zone;
    uint32_t id;
    uint32_t seed;
    uint32_t epoch;             /* REMOTE_FE_DECLARE: of the rules. */
    const char *name;           /* REMOTE_FE_DECLARE: the logical port. */
    size_t n_members;
    struct remote_fe_member members[REMOTE_FE_MAX_MEMBERS];
};

static inline bool
remote_fe_is_frontend(enum remote_fe_role role)
{
    return role <= MEMBER_RETIRED;
}

void remote_fe_put(struct ofpbuf *ofpacts, const struct remote_fe *);
enum ofperr remote_fe_decode(const struct ofpact_remote_fe *,
                             struct remote_fe *);

/* For ofp-actions.c. */
char *remote_fe_parse(char *arg, struct ofpbuf *ofpacts)
    OVS_WARN_UNUSED_RESULT;
void remote_fe_format(const struct ofpact_remote_fe *, struct ds *);
enum ofperr remote_fe_check(const struct ofpact_remote_fe *);

#endif /* spillway/offload/action.h */
