/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/odp.h"

#include <errno.h>

#include "netlink.h"
#include "odp-util.h"
#include "openvswitch/dynamic-string.h"
#include "spillway/offload/action.h"
#include "spillway/offload/port.h"

static const char *const op_names[] = {
#define OP(ENUM, NAME) NAME,
    ODP_REMOTE_FE_OPS
#undef OP
};

static const char *const role_names[] = {
#define ROLE(ENUM, NAME) NAME,
    REMOTE_FE_ROLES
#undef ROLE
};

/* Returns false if 'action' is malformed. */
bool
odp_remote_fe_decode(const struct nlattr *action,
                     struct odp_remote_fe_view *view)
{
    const struct nlattr *a;
    unsigned int left;

    view->params = NULL;
    view->n_members = 0;
    view->then = (struct odp_actions) { NULL, 0 };

    NL_ATTR_FOR_EACH_UNSAFE (a, left, action + 1,
                             action->nla_len - NLA_HDRLEN) {
        size_t size = a->nla_len - NLA_HDRLEN;
        const void *data = a + 1;

        if (a->nla_type == ODP_REMOTE_FE_ATTR_MEMBER
            && size >= sizeof(struct odp_member)
            && view->n_members < ODP_MAX_MEMBERS) {
            const struct odp_member *member = data;

            view->members[view->n_members] = member;
            view->routes[view->n_members++] = (struct odp_actions) {
                (const void *) (member + 1), size - sizeof *member
            };
        } else if (a->nla_type == ODP_REMOTE_FE_ATTR_PARAMS
                   && size == sizeof *view->params) {
            view->params = data;
        } else if (a->nla_type == ODP_REMOTE_FE_ATTR_THEN) {
            view->then = (struct odp_actions) { data, size };
        } else {
            return false;
        }
    }
    return (view->params && view->params->op < ARRAY_SIZE(op_names)
            && view->params->counter < N_PORT_COUNTERS);
}

static void
format_list(struct ds *s, const struct odp_actions *list,
            const struct hmap *portno_names)
{
    if (list->len) {
        format_odp_actions(s, list->actions, list->len, portno_names);
    }
    ds_put_char(s, ')');
}

void
odp_remote_fe_format(struct ds *s, const struct nlattr *action,
                     const struct hmap *portno_names)
{
    struct odp_remote_fe_view view;

    ds_put_cstr(s, "remote_fe(");
    if (!odp_remote_fe_decode(action, &view)) {
        ds_put_cstr(s, "***bad***)");
        return;
    }

    const struct odp_remote_fe *p = view.params;
    ovs_u128 label = get_32aligned_u128(&p->context.label);

    ds_put_format(s, "%s,id=%#"PRIx32",count=%s", op_names[p->op], p->id,
                  port_counter_name(p->counter));
    if (p->zone) {
        ds_put_format(s, ",zone=%"PRIu16, p->zone);
    }
    if (p->flags) {
        ds_put_format(s, ",flags=%#"PRIx32, p->flags);
    }
    if (p->word) {
        ds_put_format(s, ",word=%#"PRIx32, p->word);
    }
    if (p->keep) {
        ds_put_format(s, ",keep=%#"PRIx32, p->keep);
    }
    if (p->seed) {
        ds_put_format(s, ",seed=%"PRIu32, p->seed);
    }
    if (p->context.mark || !ovs_u128_is_zero(label)) {
        ds_put_format(s, ",context=%"PRIx32":%"PRIx64":%"PRIx64,
                      p->context.mark, label.u64.hi, label.u64.lo);
    }

    for (size_t i = 0; i < view.n_members; i++) {
        const struct odp_member *m = view.members[i];

        ds_put_format(s, ",%s(key=%#"PRIx32",pin=%#"PRIx32",max=%"PRIu16",",
                      role_names[m->role % N_MEMBER_ROLES], m->key, m->pin,
                      m->max_size);
        format_list(s, &view.routes[i], portno_names);
    }
    if (view.then.actions) {
        ds_put_cstr(s, ",then(");
        format_list(s, &view.then, portno_names);
    }
    ds_put_char(s, ')');
}

static bool
parse_params(const char *s, int *n, struct odp_remote_fe *p)
{
    ovs_u128 label = OVS_U128_ZERO;
    char op[16], counter[32];

    memset(p, 0, sizeof *p);
    if (!ovs_scan_len(s, n, "remote_fe(%15[a-z],id=%"SCNi32",count=%31[a-z_]",
                      op, &p->id, counter)) {
        return false;
    }
    while (p->op < ARRAY_SIZE(op_names) && strcmp(op, op_names[p->op])) {
        p->op++;
    }
    while (p->counter < N_PORT_COUNTERS
           && strcmp(counter, port_counter_name(p->counter))) {
        p->counter++;
    }

    ovs_scan_len(s, n, ",zone=%"SCNu16, &p->zone);
    ovs_scan_len(s, n, ",flags=%"SCNi32, &p->flags);
    ovs_scan_len(s, n, ",word=%"SCNi32, &p->word);
    ovs_scan_len(s, n, ",keep=%"SCNi32, &p->keep);
    ovs_scan_len(s, n, ",seed=%"SCNu32, &p->seed);
    ovs_scan_len(s, n, ",context=%"SCNx32":%"SCNx64":%"SCNx64,
                 &p->context.mark, &label.u64.hi, &label.u64.lo);
    put_32aligned_u128(&p->context.label, label);
    return p->op < ARRAY_SIZE(op_names) && p->counter < N_PORT_COUNTERS;
}

static bool
parse_member(const char *s, int *n, struct odp_member *m)
{
    char role[16];

    memset(m, 0, sizeof *m);
    if (!ovs_scan_len(s, n, ",%15[a-z](key=%"SCNi32",pin=%"SCNi32
                      ",max=%"SCNu16",", role, &m->key, &m->pin,
                      &m->max_size)) {
        return false;
    }
    while (m->role < N_MEMBER_ROLES && strcmp(role, role_names[m->role])) {
        m->role++;
    }
    return m->role < N_MEMBER_ROLES;
}

int
odp_remote_fe_parse(const char *s, struct ofpbuf *actions,
                    odp_list_parser *parse_list, void *aux)
{
    struct odp_remote_fe params;
    size_t n_members = 0;
    size_t start;
    int n = 0;

    if (!parse_params(s, &n, &params)) {
        return -EINVAL;
    }
    start = nl_msg_start_nested(actions, OVS_ACTION_ATTR_REMOTE_FE);
    nl_msg_put_unspec(actions, ODP_REMOTE_FE_ATTR_PARAMS, &params,
                      sizeof params);

    while (s[n] != ')') {
        struct odp_member member;
        size_t list;
        int len;

        if (ovs_scan_len(s, &n, ",then(")) {
            list = nl_msg_start_nested(actions, ODP_REMOTE_FE_ATTR_THEN);
        } else if (n_members++ < ODP_MAX_MEMBERS
                   && parse_member(s, &n, &member)) {
            list = nl_msg_start_nested(actions, ODP_REMOTE_FE_ATTR_MEMBER);
            ofpbuf_put(actions, &member, sizeof member);
        } else {
            return -EINVAL;
        }

        len = parse_list(aux, s + n, actions);
        if (len < 0) {
            return len;
        } else if (nl_attr_oversized(actions->size - start)) {
            return -E2BIG;
        }
        nl_msg_end_nested(actions, list);
        n += len + 1;
    }
    nl_msg_end_nested(actions, start);
    return n + 1;
}
