/* SPDX-License-Identifier: Apache-2.0 */

/* Spillway's options of "acl-add". */

#include <config.h>

#include "spillway/nbctl/nbctl.h"

#include "lib/ovn-nb-idl.h"
#include "spillway/lib/acl-options.h"

static const char *const flags[] = {
    "--"ACL_COUNT_SESSIONS, "--"ACL_REPLY_TO_SENDER,
};

static const char *
key_of(const char *flag)
{
    return flag + strlen("--");
}

/* Applies the options in 'ctx' to the new 'acl'.  Returns NULL or an error. */
char *
spillway_nbctl_acl_add(struct ctl_context *ctx, const struct nbrec_acl *acl)
{
    if (shash_find(&ctx->options, "--"ACL_REPLY_TO_SENDER)
        && strcmp(acl->direction, "to-lport")) {
        return xstrdup("--"ACL_REPLY_TO_SENDER" needs direction \"to-lport\"");
    }

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        if (shash_find(&ctx->options, flags[i])) {
            struct smap options;

            if (strcmp(acl->action, "allow-related")) {
                return xasprintf("%s needs action \"allow-related\"",
                                 flags[i]);
            }
            smap_clone(&options, &acl->options);
            smap_add(&options, key_of(flags[i]), "true");
            nbrec_acl_set_options(acl, &options);
            smap_destroy(&options);
        }
    }
    return NULL;
}

void
spillway_nbctl_acl_list(struct ctl_context *ctx, const struct nbrec_acl *acl)
{
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        if (smap_get_bool(&acl->options, key_of(flags[i]), false)) {
            ds_put_format(&ctx->output, " [%s]", key_of(flags[i]));
        }
    }
}
