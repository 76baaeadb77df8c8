/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/acl.h"

#include "lib/ovn-nb-idl.h"
#include "ovn/lex.h"
#include "util.h"

/* What one pass over a match finds. */
struct match_scan {
    char *local_symbol;         /* The first that only the backend knows. */
    bool inport_in_group;       /* Is inport compared with a port group? */
    bool unbalanced;            /* Does it close more than it opens? */
};

static bool
is_local_symbol(const char *name)
{
    static const char *const prefixes[] = {
        "ct.", "ct_", "reg", "xreg", "xxreg", "flags", "pkt.mark",
        "is_chassis_resident",
    };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (!strncmp(name, prefixes[i], strlen(prefixes[i]))) {
            return true;
        }
    }
    return false;
}

static void
scan_match(const char *match, struct match_scan *scan)
{
    bool inport = false, group = false;     /* In the present comparison. */
    struct lexer lexer;
    int depth = 0;

    memset(scan, 0, sizeof *scan);
    lexer_init(&lexer, match);
    for (;;) {
        enum lex_type type = lexer_get(&lexer);
        const char *s = lexer.token.s;

        if (type == LEX_T_END || type == LEX_T_ERROR) {
            break;
        } else if (type == LEX_T_LOG_AND || type == LEX_T_LOG_OR) {
            inport = group = false;
        } else if (!scan->local_symbol && type == LEX_T_TEMPLATE) {
            scan->local_symbol = xasprintf("template variable ^%s", s);
        } else if (!scan->local_symbol && type == LEX_T_ID
                   && is_local_symbol(s)) {
            scan->local_symbol = xstrdup(s);
        }

        inport |= type == LEX_T_ID && !strcmp(s, "inport");
        group |= type == LEX_T_PORT_GROUP;
        scan->inport_in_group |= inport && group;

        depth += (type == LEX_T_LPAREN) - (type == LEX_T_RPAREN);
        scan->unbalanced |= depth < 0;
    }
    lexer_destroy(&lexer);
}

/* Narrows 'hazard' to X if 'match' starts "'field' == X &&".  OVN does not let
 * "||" follow that without parentheses. */
static void
find_scope(const char *match, const char *field, struct offload_hazard *hazard)
{
    struct lexer lexer;

    lexer_init(&lexer, match);
    lexer_get(&lexer);
    if (lexer_match_id(&lexer, field) && lexer_match(&lexer, LEX_T_EQ)) {
        enum lex_type next = lexer_lookahead(&lexer);

        if (next == LEX_T_LOG_AND || next == LEX_T_END) {
            if (lexer.token.type == LEX_T_STRING) {
                hazard->port = xstrdup(lexer.token.s);
            } else if (lexer.token.type == LEX_T_PORT_GROUP) {
                hazard->group = xstrdup(lexer.token.s);
            }
        }
    }
    lexer_destroy(&lexer);
}

void
offload_hazard_init(struct offload_hazard *hazard, const struct nbrec_acl *acl)
{
    bool to_lport = !strcmp(acl->direction, "to-lport");
    const struct uuid *uuid = &acl->header_.uuid;
    struct match_scan scan;

    memset(hazard, 0, sizeof *hazard);
    scan_match(acl->match, &scan);
    if (to_lport && scan.inport_in_group) {
        /* A chassis knows only its own members of a port group, so adding a
         * port to a frontend would change this ACL for the ports there. */
        hazard->reason = xasprintf("to-lport ACL "UUID_FMT" compares inport "
                                   "with a port group; match on the group's "
                                   "address set instead", UUID_ARGS(uuid));
    } else if (scan.local_symbol) {
        hazard->reason = xasprintf("ACL "UUID_FMT" uses %s, which a frontend "
                                   "cannot serve; remove that or limit the "
                                   "ACL to other ports",
                                   UUID_ARGS(uuid), scan.local_symbol);
    }
    hazard->stateless = !to_lport && !strcmp(acl->action, "allow-stateless");

    /* ovn-northd wraps a match in parentheses, so "a && b) || (c" is valid,
     * and gets around "a". */
    if ((hazard->reason || hazard->stateless) && !scan.unbalanced
        && !(to_lport && scan.inport_in_group)) {
        find_scope(acl->match, to_lport ? "outport" : "inport", hazard);
    }
    free(scan.local_symbol);
}

void
offload_hazard_destroy(struct offload_hazard *hazard)
{
    if (hazard) {
        free(hazard->reason);
        free(hazard->port);
        free(hazard->group);
    }
}
