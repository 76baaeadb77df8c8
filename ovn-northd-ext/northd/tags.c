/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/tags.h"

#include "lib/ovn-nb-idl.h"
#include "lib/ovn-sb-idl.h"
#include "lib/ovn-util.h"
#include "northd/en-port-group.h"
#include "openvswitch/dynamic-string.h"
#include "ovn/lex.h"
#include "spillway/lib/offload.h"
#include "sset.h"

/* A backend without the rows cannot return to the stock path while the
 * database is down.  Fewer ACLs are not worth that. */
#define LARGE_GROUP_ACLS 100

/* The tunnel keys of switches, and the southbound names of port groups. */
static struct sset tags = SSET_INITIALIZER(&tags);
static bool tags_are_new;

/* Returns the port group G if 'match' is a conjunction with the term
 * "'field' == @G" at most one level deep, as an ACL's flow is.  Otherwise
 * returns NULL. */
static char *
find_group(const char *match, const char *field)
{
    enum lex_type last = LEX_T_LOG_AND;
    int depth = 0, or_depth = INT_MAX, group_depth = 0;
    bool negated = false;       /* The outermost open parenthesis. */
    char *group = NULL;
    struct lexer lexer;

    lexer_init(&lexer, match);
    lexer_get(&lexer);
    while (lexer.token.type != LEX_T_END) {
        enum lex_type type = lexer.token.type;

        if (!group && (!depth || (depth == 1 && !negated))
            && last != LEX_T_LOG_NOT && lexer_match_id(&lexer, field)) {
            if (lexer_match(&lexer, LEX_T_EQ)
                && lexer.token.type == LEX_T_PORT_GROUP) {
                group = xstrdup(lexer.token.s);
                group_depth = depth;
            }
            last = LEX_T_ID;
            continue;
        }

        if (type == LEX_T_LPAREN && !depth++) {
            negated = last == LEX_T_LOG_NOT;
        } else if (type == LEX_T_RPAREN) {
            depth--;
        } else if (type == LEX_T_LOG_OR) {
            or_depth = MIN(or_depth, depth);
        } else if (type == LEX_T_TEMPLATE) {
            or_depth = 0;       /* Its value could be anything. */
        }
        last = type;
        lexer_get(&lexer);
    }
    lexer_destroy(&lexer);

    if (or_depth <= group_depth) {
        free(group);
        return NULL;
    }
    return group;
}

static void
put_switch_tag(struct ds *tag, const struct sbrec_datapath_binding *dp)
{
    ds_clear(tag);
    ds_put_format(tag, "%"PRId64, dp->tunnel_key);
}

static void
narrow_to_group(struct ds *tag, const struct sbrec_logical_flow *flow)
{
    const struct sbrec_datapath_binding *dp = flow->logical_datapath;
    bool ingress = !strcmp(flow->pipeline, "ingress");
    char *group = find_group(flow->match, ingress ? "inport" : "outport");

    if (group) {
        get_sb_port_group_name(group, dp->tunnel_key, tag);
        if (!sset_contains(&tags, ds_cstr(tag))) {
            put_switch_tag(tag, dp);
        }
        free(group);
    }
}

void
offload_tag_flow(const struct sbrec_logical_flow *flow)
{
    struct ds tag = DS_EMPTY_INITIALIZER;

    if (sset_is_empty(&tags) || !flow->logical_datapath) {
        return;
    }

    put_switch_tag(&tag, flow->logical_datapath);
    if (sset_contains(&tags, ds_cstr(&tag))) {
        if (offload_lflow_is_acl(flow)) {
            narrow_to_group(&tag, flow);
        }
        if (strcmp(smap_get_def(&flow->tags, OFFLOAD_TAG, ""),
                   ds_cstr(&tag))) {
            struct smap all;

            smap_clone(&all, &flow->tags);
            smap_replace(&all, OFFLOAD_TAG, ds_cstr(&tag));
            sbrec_logical_flow_set_tags(flow, &all);
            smap_destroy(&all);
        }
    }
    ds_destroy(&tag);
}

bool
offload_group_is_large(const struct nbrec_port_group *group)
{
    return group->n_acls >= LARGE_GROUP_ACLS;
}

/* Adds to 'large_groups' the tags of those of 'groups' (which may be NULL)
 * that are large and hold 'port'.  If there are any, or if a backend has tags
 * 'in_use' already, offload_tags_run() tags the flows of switch 'dp'. */
void
offload_tags_request(const struct sbrec_datapath_binding *dp,
                     const struct ls_port_group *groups, const char *port,
                     bool in_use, struct sset *large_groups)
{
    const struct ls_port_group_record *group;
    struct ds tag = DS_EMPTY_INITIALIZER;

    if (groups) {
        HMAP_FOR_EACH (group, key_node, &groups->nb_pgs) {
            if (offload_group_is_large(group->nb_pg)
                && sset_contains(&group->ports, port)) {
                get_sb_port_group_name(group->nb_pg->name, dp->tunnel_key,
                                       &tag);
                tags_are_new |= sset_add(&tags, ds_cstr(&tag)) != NULL;
                sset_add(large_groups, ds_cstr(&tag));
            }
        }
    }

    if (in_use || !sset_is_empty(large_groups)) {
        put_switch_tag(&tag, dp);
        tags_are_new |= sset_add(&tags, ds_cstr(&tag)) != NULL;
    }
    ds_destroy(&tag);
}

/* Tags the flows that were written before their tag was requested. */
void
offload_tags_run(const struct ovsdb_idl *sb)
{
    const struct sbrec_logical_flow *flow;

    if (tags_are_new) {
        tags_are_new = false;
        SBREC_LOGICAL_FLOW_FOR_EACH (flow, sb) {
            offload_tag_flow(flow);
        }
    }
}

void
offload_tags_destroy(void)
{
    sset_destroy(&tags);
}
