/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/action.h"

#include <ctype.h>

#include "colors.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/ofp-actions.h"
#include "openvswitch/ofp-parse.h"
#include "spillway/wire/wire.h"

/* The action's body, the same in memory as in OpenFlow: this header, the
 * members, the port's name and each member's name with a null byte after each,
 * and zeros up to a multiple of 8 bytes. */
struct body_header {
    uint8_t op;
    uint8_t flags;
    uint8_t direct_table;
    uint8_t n_members;
    ovs_be32 id;
    ovs_be32 seed;
    ovs_be16 zone;
    uint8_t pad[6];
    ovs_be32 epoch;
};

struct body_member {
    ovs_be32 pin;
    ovs_be16 port;
    uint8_t role;
    uint8_t pad;
};

static const char *const op_names[] = {
#define OP(ENUM, NAME) NAME,
    REMOTE_FE_OPS
#undef OP
};

static const char *const flag_names[] = {
#define FLAG(ENUM, BIT, NAME) NAME,
    REMOTE_FE_FLAGS
#undef FLAG
};

static const char *const role_names[] = {
#define ROLE(ENUM, NAME) NAME,
    REMOTE_FE_ROLES
#undef ROLE
};

/* Names are for people and for hashing, so cutting one short does no harm. */
static void
put_name(struct ofpbuf *buf, const char *name)
{
    if (name) {
        ofpbuf_put(buf, name, strnlen(name, REMOTE_FE_MAX_NAME));
    }
    ofpbuf_put_zeros(buf, 1);
}

void
remote_fe_put(struct ofpbuf *ofpacts, const struct remote_fe *rf)
{
    struct ofpact_remote_fe *action = ofpact_put_REMOTE_FE(ofpacts);
    size_t start = ofpacts->size;
    struct body_header header = {
        .op = rf->op,
        .flags = rf->flags,
        .direct_table = rf->direct_table,
        .n_members = rf->n_members,
        .id = htonl(rf->id),
        .seed = htonl(rf->seed),
        .zone = htons(rf->zone),
        .epoch = htonl(rf->epoch),
    };

    ofpbuf_put(ofpacts, &header, sizeof header);
    for (size_t i = 0; i < rf->n_members; i++) {
        struct body_member member = {
            .pin = htonl(rf->members[i].pin),
            .port = htons(ofp_to_u16(rf->members[i].port)),
            .role = rf->members[i].role,
        };

        ofpbuf_put(ofpacts, &member, sizeof member);
    }
    put_name(ofpacts, rf->name);
    for (size_t i = 0; i < rf->n_members; i++) {
        put_name(ofpacts, rf->members[i].name);
    }
    ofpbuf_put_zeros(ofpacts, PAD_SIZE(ofpacts->size - start, 8));

    action = ofpacts->header;
    action->length = ofpacts->size - start;
    ofpact_finish_REMOTE_FE(ofpacts, &action);
}

static const char *
pull_name(struct ofpbuf *buf)
{
    size_t len = strnlen(buf->data, buf->size);

    return len <= REMOTE_FE_MAX_NAME ? ofpbuf_try_pull(buf, len + 1) : NULL;
}

/* Fills in 'rf', whose names then point into 'action'. */
enum ofperr
remote_fe_decode(const struct ofpact_remote_fe *action, struct remote_fe *rf)
{
    struct ofpbuf buf = ofpbuf_const_initializer(action->body, action->length);
    const struct body_header *header = ofpbuf_try_pull(&buf, sizeof *header);
    const struct body_member *members;

    if (!header || header->n_members > REMOTE_FE_MAX_MEMBERS) {
        return OFPERR_OFPBAC_BAD_LEN;
    }

    rf->op = header->op;
    rf->flags = header->flags;
    rf->direct_table = header->direct_table;
    rf->zone = ntohs(header->zone);
    rf->id = ntohl(header->id);
    rf->seed = ntohl(header->seed);
    rf->epoch = ntohl(header->epoch);
    rf->n_members = header->n_members;
    if (rf->op >= N_REMOTE_FE_OPS || rf->flags >> ARRAY_SIZE(flag_names)
        || !rf->id || rf->id > WIRE_MAX_ID) {
        return OFPERR_OFPBAC_BAD_ARGUMENT;
    }

    members = ofpbuf_try_pull(&buf, rf->n_members * sizeof *members);
    rf->name = members ? pull_name(&buf) : NULL;
    if (!rf->name) {
        return OFPERR_OFPBAC_BAD_LEN;
    }

    for (size_t i = 0; i < rf->n_members; i++) {
        rf->members[i] = (struct remote_fe_member) {
            .role = members[i].role,
            .name = pull_name(&buf),
            .port = u16_to_ofp(ntohs(members[i].port)),
            .pin = ntohl(members[i].pin),
        };
        if (!rf->members[i].name) {
            return OFPERR_OFPBAC_BAD_LEN;
        } else if (members[i].role >= N_MEMBER_ROLES
                   || ntohs(members[i].port) >= ofp_to_u16(OFPP_MAX)) {
            return OFPERR_OFPBAC_BAD_ARGUMENT;
        }
    }
    return (buf.size < 8 && is_all_zeros(buf.data, buf.size)
            ? 0 : OFPERR_OFPBAC_BAD_LEN);
}

enum ofperr
remote_fe_check(const struct ofpact_remote_fe *action)
{
    struct remote_fe rf;

    return remote_fe_decode(action, &rf);
}

/* Names come from users, so anything that could be syntax is written %XX. */
static void
format_name(const char *name, struct ds *s)
{
    for (const unsigned char *p = (const void *) name; *p; p++) {
        if ((isascii(*p) && isalnum(*p)) || strchr("-_.", *p)) {
            ds_put_char(s, *p);
        } else {
            ds_put_format(s, "%%%02X", *p);
        }
    }
}

static char * OVS_WARN_UNUSED_RESULT
unescape_name(char *name)
{
    char *out = name;

    for (const char *in = name; *in; in++) {
        if (*in == '%') {
            bool ok;

            *out = hexits_value(in + 1, 2, &ok);
            if (!ok || !*out++) {
                return xstrdup("remote_fe: a name has a bad % escape");
            }
            in += 2;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return (out - name > REMOTE_FE_MAX_NAME
            ? xasprintf("remote_fe: a name is longer than %d bytes",
                        REMOTE_FE_MAX_NAME)
            : NULL);
}

void
remote_fe_format(const struct ofpact_remote_fe *action, struct ds *s)
{
    struct remote_fe rf;

    ds_put_format(s, "%sremote_fe(%s", colors.paren, colors.end);
    if (remote_fe_decode(action, &rf)) {
        ds_put_cstr(s, "***bad***)");
        return;
    }

    ds_put_format(s, "%s,id=%#"PRIx32, op_names[rf.op], rf.id);
    if (rf.name[0]) {
        ds_put_cstr(s, ",name=");
        format_name(rf.name, s);
    }
    for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++) {
        if (rf.flags & (1u << i)) {
            ds_put_format(s, ",%s", flag_names[i]);
        }
    }
    if (rf.zone) {
        ds_put_format(s, ",zone=%"PRIu16, rf.zone);
    }
    if (rf.seed) {
        ds_put_format(s, ",seed=%"PRIu32, rf.seed);
    }
    if (rf.epoch) {
        ds_put_format(s, ",epoch=%"PRIu32, rf.epoch);
    }
    if (rf.direct_table) {
        ds_put_format(s, ",direct_table=%"PRIu8, rf.direct_table);
    }
    for (size_t i = 0; i < rf.n_members; i++) {
        const struct remote_fe_member *member = &rf.members[i];

        ds_put_format(s, ",%s=", role_names[member->role]);
        format_name(member->name, s);
        ds_put_format(s, ":%"PRIu16, ofp_to_u16(member->port));
        if (member->role == MEMBER_PINNED) {
            ds_put_format(s, ":%#"PRIx32, member->pin);
        }
    }
    ds_put_format(s, "%s)%s", colors.paren, colors.end);
}

static int
find_name(const char *const names[], size_t n, const char *name)
{
    for (size_t i = 0; i < n; i++) {
        if (!strcmp(names[i], name)) {
            return i;
        }
    }
    return -1;
}

static char * OVS_WARN_UNUSED_RESULT
parse_member(struct remote_fe *rf, enum remote_fe_role role, char *value)
{
    char *name = strsep(&value, ":");
    char *port = strsep(&value, ":");
    struct remote_fe_member *member;
    unsigned int number;

    if (rf->n_members >= REMOTE_FE_MAX_MEMBERS) {
        return xasprintf("remote_fe: more than %d members",
                         REMOTE_FE_MAX_MEMBERS);
    } else if (!port || !str_to_uint(port, 10, &number)
               || number >= ofp_to_u16(OFPP_MAX)
               || !value != (role != MEMBER_PINNED)) {
        return xasprintf("remote_fe: %s needs CHASSIS:OFPORT%s",
                         role_names[role],
                         role == MEMBER_PINNED ? ":HASH" : "");
    }

    member = &rf->members[rf->n_members++];
    *member = (struct remote_fe_member) { role, name, u16_to_ofp(number), 0 };

    char *error = value ? str_to_u32(value, &member->pin) : NULL;
    return error ? error : unescape_name(name);
}

static char * OVS_WARN_UNUSED_RESULT
parse_argument(struct remote_fe *rf, const char *key, char *value)
{
    int op = find_name(op_names, ARRAY_SIZE(op_names), key);
    int flag = find_name(flag_names, ARRAY_SIZE(flag_names), key);
    int role = find_name(role_names, ARRAY_SIZE(role_names), key);

    if ((op >= 0 || flag >= 0) && *value) {
        return xasprintf("remote_fe: %s takes no value", key);
    } else if (op >= 0 && rf->op != N_REMOTE_FE_OPS) {
        return xasprintf("remote_fe: %s conflicts with %s",
                         key, op_names[rf->op]);
    } else if (op >= 0) {
        rf->op = op;
    } else if (flag >= 0) {
        rf->flags |= 1u << flag;
    } else if (role >= 0) {
        return parse_member(rf, role, value);
    } else if (!strcmp(key, "id")) {
        return str_to_u32(value, &rf->id);
    } else if (!strcmp(key, "seed")) {
        return str_to_u32(value, &rf->seed);
    } else if (!strcmp(key, "epoch")) {
        return str_to_u32(value, &rf->epoch);
    } else if (!strcmp(key, "zone")) {
        return str_to_u16(value, key, &rf->zone);
    } else if (!strcmp(key, "direct_table")) {
        return str_to_u8(value, key, &rf->direct_table);
    } else if (!strcmp(key, "name")) {
        rf->name = value;
        return unescape_name(value);
    } else {
        return xasprintf("remote_fe: unknown argument \"%s\"", key);
    }
    return NULL;
}

char *
remote_fe_parse(char *arg, struct ofpbuf *ofpacts)
{
    struct remote_fe rf = { .op = N_REMOTE_FE_OPS };
    char *key, *value;

    while (ofputil_parse_key_value(&arg, &key, &value)) {
        char *error = parse_argument(&rf, key, value);

        if (error) {
            return error;
        }
    }
    if (!rf.id || rf.id > WIRE_MAX_ID) {
        return xasprintf("remote_fe: id must be from 1 to %d", WIRE_MAX_ID);
    }
    if (rf.op == N_REMOTE_FE_OPS) {
        rf.op = REMOTE_FE_TRACK;
    }

    remote_fe_put(ofpacts, &rf);
    return NULL;
}
