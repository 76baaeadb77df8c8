/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/acl.h"

#include "ovn/lex.h"
#include "spillway/lib/offload.h"
#include "util.h"

static bool
starts_with_any(const char *name, const char *const prefixes[])
{
    for (size_t i = 0; prefixes[i]; i++) {
        if (!strncmp(name, prefixes[i], strlen(prefixes[i]))) {
            return true;
        }
    }
    return false;
}

static void
add_term(struct sset *terms, char kind, const char *name)
{
    sset_add_and_free(terms, xasprintf("%c%s", kind, name));
}

static void
scan_symbol(const char *name, struct offload_hazard *hazard)
{
    static const char *const conntrack[] = { "ct.", "ct_", NULL };
    static const char *const metadata[] = {
        "reg", "xreg", "xxreg", "flags", "pkt.mark", NULL
    };

    if (!hazard->ct_symbol && starts_with_any(name, conntrack)) {
        hazard->ct_symbol = xstrdup(name);
    }
    hazard->reads_metadata |= starts_with_any(name, metadata);
}

/* Returns false if 'match' closes more parentheses than it opens. */
static bool
scan_match(const char *match, bool to_lport, struct offload_hazard *hazard)
{
    /* Of the present comparison. */
    struct sset groups = SSET_INITIALIZER(&groups);
    bool inport = false, resident = false;

    bool balanced = true;
    struct lexer lexer;
    int depth = 0;

    lexer_init(&lexer, match);
    for (;;) {
        enum lex_type type = lexer_get(&lexer);
        const char *s = lexer.token.s;

        if (type == LEX_T_ID) {
            scan_symbol(s, hazard);
            inport |= !strcmp(s, "inport");
            resident |= !strcmp(s, "is_chassis_resident");
        } else if (type == LEX_T_TEMPLATE) {
            add_term(&hazard->terms, OFFLOAD_TERM_TEMPLATE, s);
            hazard->has_template = true;
        } else if (type == LEX_T_STRING && resident) {
            add_term(&hazard->terms, OFFLOAD_TERM_RESIDENT, s);
        } else if (type == LEX_T_PORT_GROUP) {
            sset_add(&groups, s);
        } else if (type == LEX_T_LOG_AND || type == LEX_T_LOG_OR
                   || type == LEX_T_END) {
            /* A chassis knows only its own members of a port group. */
            SSET_FOR_EACH (s, &groups) {
                if (to_lport && inport) {
                    add_term(&hazard->terms, OFFLOAD_TERM_GROUP, s);
                }
            }
            sset_clear(&groups);
            inport = resident = false;
        }

        depth += (type == LEX_T_LPAREN) - (type == LEX_T_RPAREN);
        balanced &= depth >= 0;
        if (type == LEX_T_END || type == LEX_T_ERROR) {
            break;
        }
    }
    lexer_destroy(&lexer);
    sset_destroy(&groups);
    return balanced;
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
offload_hazard_init(struct offload_hazard *hazard, const char *match,
                    bool to_lport)
{
    memset(hazard, 0, sizeof *hazard);
    sset_init(&hazard->terms);

    /* ovn-northd wraps a match in parentheses, so "a && b) || (c" is valid,
     * and gets around "a".  A template's value could do the same. */
    if (scan_match(match, to_lport, hazard) && !hazard->has_template) {
        find_scope(match, to_lport ? "outport" : "inport", hazard);
    }
}

void
offload_hazard_destroy(struct offload_hazard *hazard)
{
    if (hazard) {
        free(hazard->ct_symbol);
        sset_destroy(&hazard->terms);
        free(hazard->port);
        free(hazard->group);
    }
}
