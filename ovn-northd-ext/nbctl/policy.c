/* SPDX-License-Identifier: Apache-2.0 */

/* Commands for a port's policy. */

#include <config.h>

#include "spillway/nbctl/commands.h"

#include "random.h"
#include "spillway/lib/offload.h"
#include "spillway/lib/pin.h"
#include "sset.h"

struct settings {
    const char *mode;           /* NULL for the default. */
    int64_t n_frontends;        /* 0 for the default. */
};

const struct nbrec_offload_status *
offload_cmd_find_status(const struct ovsdb_idl *idl, const char *port)
{
    const struct nbrec_offload_status *status;

    NBREC_OFFLOAD_STATUS_FOR_EACH (status, idl) {
        if (!strcmp(status->logical_port, port)) {
            return status;
        }
    }
    return NULL;
}

static const struct nbrec_offload_policy *
find_policy(const struct ctl_context *ctx,
            const struct nbrec_logical_switch_port *port)
{
    const struct nbrec_offload_policy *policy, *best = NULL;

    NBREC_OFFLOAD_POLICY_FOR_EACH (policy, ctx->idl) {
        if (policy->port == port) {
            best = offload_policy_prefer(best, policy);
        }
    }
    return best;
}

/* Deletes the policies of 'port', other than 'keep'. */
static void
delete_policies(struct ctl_context *ctx,
                const struct nbrec_logical_switch_port *port,
                const struct nbrec_offload_policy *keep)
{
    const struct nbrec_offload_policy *policy;

    NBREC_OFFLOAD_POLICY_FOR_EACH_SAFE (policy, ctx->idl) {
        if (policy != keep && policy->port == port) {
            nbrec_offload_policy_delete(policy);
        }
    }
}

/* Begins a command about the policy of the port in its first argument, and
 * returns that policy or NULL. */
static const struct nbrec_offload_policy *
begin_with_policy(struct ctl_context *ctx)
{
    bool must_exist = !offload_cmd_has_option(ctx, "--if-exists");
    const struct nbrec_logical_switch_port *port
        = (offload_cmd_begin(ctx) ? offload_cmd_get_port(ctx, must_exist)
           : NULL);
    const struct nbrec_offload_policy *policy
        = port ? find_policy(ctx, port) : NULL;

    if (port && !policy && must_exist) {
        ctl_error(ctx, "%s: port has no offload policy", port->name);
    }
    return policy;
}

/* Returns the value in 'arg' if its key is 'key', and otherwise NULL. */
static const char *
get_value(const char *arg, const char *key)
{
    size_t n = strlen(key);

    return !strncmp(arg, key, n) && arg[n] == '=' ? &arg[n + 1] : NULL;
}

static char * OVS_WARN_UNUSED_RESULT
parse_setting(const char *arg, struct settings *settings)
{
    const char *value;

    if ((value = get_value(arg, "mode"))) {
        if (strcmp(value, "always") && strcmp(value, "auto")) {
            return xasprintf("%s: mode must be always or auto", arg);
        }
        settings->mode = value;
    } else if ((value = get_value(arg, "frontends"))) {
        unsigned int n;

        if (!str_to_uint(value, 10, &n) || !n || n > OFFLOAD_MAX_FRONTENDS) {
            return xasprintf("%s: frontends must be from 1 to %d",
                             arg, OFFLOAD_MAX_FRONTENDS);
        }
        settings->n_frontends = n;
    } else if (!strcmp(arg, "state=replicated") || get_value(arg, "size")) {
        return xasprintf("%s: not supported; sessions stay on the port's "
                         "chassis", arg);
    } else if ((value = get_value(arg, "state"))) {
        if (strcmp(value, "local")) {
            return xasprintf("%s: state must be local", arg);
        }
    } else {
        return xasprintf("%s: unknown setting; use mode=always|auto, "
                         "frontends=N or state=local", arg);
    }
    return NULL;
}

void
cmd_lsp_set_offload(struct ctl_context *ctx)
{
    const struct nbrec_logical_switch_port *port
        = offload_cmd_begin(ctx) ? offload_cmd_get_port(ctx, true) : NULL;
    const struct nbrec_offload_pool *pool
        = port ? offload_cmd_get_pool(ctx, ctx->argv[2], true) : NULL;
    struct settings settings = { .mode = NULL };

    for (int i = 3; i < ctx->argc && !ctx->error; i++) {
        ctx->error = parse_setting(ctx->argv[i], &settings);
    }
    if (ctx->error) {
        return;
    }

    const struct nbrec_offload_policy *policy = find_policy(ctx, port);
    if (!policy) {
        policy = nbrec_offload_policy_insert(ctx->txn);
        nbrec_offload_policy_set_port(policy, port);
    }
    delete_policies(ctx, port, policy);
    nbrec_offload_policy_set_pool(policy, pool);
    nbrec_offload_policy_set_mode(policy, settings.mode);
    nbrec_offload_policy_set_frontends(policy, &settings.n_frontends,
                                       settings.n_frontends ? 1 : 0);
}

static void
put_pins(struct ds *s, const struct nbrec_offload_policy *policy,
         const struct nbrec_offload_status *status)
{
    ds_put_cstr(s, "pins:");
    for (size_t i = 0; i < policy->n_pins; i++) {
        char *flow;

        free(offload_pin_normalize(policy->pins[i], &flow));
        ds_put_format(s, " %s=%s", policy->pins[i],
                      (status && flow ? smap_get_def(&status->pins, flow, "")
                       : ""));
        free(flow);
    }
    ds_put_char(s, '\n');
}

void
cmd_lsp_get_offload(struct ctl_context *ctx)
{
    const struct nbrec_logical_switch_port *port
        = offload_cmd_begin(ctx) ? offload_cmd_get_port(ctx, true) : NULL;
    if (!port) {
        return;
    }

    const struct nbrec_offload_policy *policy = find_policy(ctx, port);
    const struct nbrec_offload_status *status
        = offload_cmd_find_status(ctx->idl, port->name);
    const char *reason = (status ? status->reason
                          : policy ? "ovn-northd has not seen the policy yet"
                          : "");
    struct ds *s = &ctx->output;

    ds_put_format(s, "pool: %s\n", policy ? policy->pool->name : "");
    if (policy) {
        ds_put_format(s, "mode: %s\n", policy->mode ? policy->mode : "always");
        ds_put_format(s, "max-frontends: %d\n",
                      offload_policy_n_frontends(policy));
    }
    ds_put_format(s, "state: %s\n", status ? status->state : "local");
    if (reason[0]) {
        ds_put_format(s, "reason: %s\n", reason);
    }
    ds_put_format(s, "backend: %s\n", status ? status->backend : "");
    ds_put_cstr(s, "frontends: ");
    offload_cmd_put_names(s, status ? status->frontends : NULL,
                          status ? status->n_frontends : 0);
    if (policy && policy->n_pins) {
        put_pins(s, policy, status);
    }
}

void
cmd_lsp_del_offload(struct ctl_context *ctx)
{
    const struct nbrec_offload_policy *policy = begin_with_policy(ctx);

    if (policy) {
        delete_policies(ctx, policy->port, NULL);
    }
}

/* Pins or unpins the flow in the command's second argument.  If 'strict', it
 * is an error for the flow to be that way already. */
static void
edit_pins(struct ctl_context *ctx, const struct nbrec_offload_policy *policy,
          bool add, bool strict)
{
    char *flow;

    ctx->error = offload_pin_normalize(ctx->argv[2], &flow);
    if (ctx->error) {
        return;
    }

    struct sset pins = SSET_INITIALIZER(&pins);
    bool found = false;
    for (size_t i = 0; i < policy->n_pins; i++) {
        char *other;

        free(offload_pin_normalize(policy->pins[i], &other));
        if (nullable_string_is_equal(flow, other)) {
            found = true;
        } else {
            sset_add(&pins, policy->pins[i]);
        }
        free(other);
    }
    if (add) {
        sset_add(&pins, flow);
    }

    if (strict && found == add) {
        ctl_error(ctx, "%s: flow is %s pinned on port %s", ctx->argv[2],
                  add ? "already" : "not", policy->port->name);
    } else if (sset_count(&pins) > OFFLOAD_MAX_PINS) {
        ctl_error(ctx, "%s: port already has %d pinned flows; unpin one first",
                  policy->port->name, OFFLOAD_MAX_PINS);
    } else {
        const char **flows = sset_array(&pins);

        nbrec_offload_policy_verify_pins(policy);
        nbrec_offload_policy_set_pins(policy, flows, sset_count(&pins));
        free(flows);
    }
    sset_destroy(&pins);
    free(flow);
}

void
cmd_lsp_pin_offload(struct ctl_context *ctx)
{
    const struct nbrec_offload_policy *policy = begin_with_policy(ctx);

    if (policy) {
        edit_pins(ctx, policy, true,
                  !offload_cmd_has_option(ctx, "--may-exist"));
    }
}

void
cmd_lsp_unpin_offload(struct ctl_context *ctx)
{
    const struct nbrec_offload_policy *policy = begin_with_policy(ctx);

    if (policy && ctx->argc > 2) {
        edit_pins(ctx, policy, false,
                  !offload_cmd_has_option(ctx, "--if-exists"));
    } else if (policy) {
        nbrec_offload_policy_set_pins(policy, NULL, 0);
    }
}

void
cmd_lsp_reseed_offload(struct ctl_context *ctx)
{
    const struct nbrec_offload_policy *policy = begin_with_policy(ctx);

    if (policy) {
        /* random_uint32() is never 0, so the seed always changes. */
        nbrec_offload_policy_set_seed(policy, policy->seed ^ random_uint32());
    }
}
