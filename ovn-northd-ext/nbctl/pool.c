/* SPDX-License-Identifier: Apache-2.0 */

/* Commands for pools and their members. */

#include <config.h>

#include "spillway/nbctl/commands.h"

#include "sset.h"

/* Returns the pool whose name or UUID is 'id', or NULL. */
const struct nbrec_offload_pool *
offload_cmd_get_pool(struct ctl_context *ctx, const char *id, bool must_exist)
{
    const struct nbrec_offload_pool *pool;
    struct uuid uuid;
    bool is_uuid = uuid_from_string(&uuid, id);

    NBREC_OFFLOAD_POOL_FOR_EACH (pool, ctx->idl) {
        if (!strcmp(pool->name, id)
            || (is_uuid && uuid_equals(&pool->header_.uuid, &uuid))) {
            return pool;
        }
    }
    if (must_exist) {
        ctl_error(ctx, "%s: offload pool not found", id);
    }
    return NULL;
}

static const struct nbrec_chassis_drain *
find_drain(const struct ctl_context *ctx, const char *chassis)
{
    const struct nbrec_chassis_drain *drain;

    NBREC_CHASSIS_DRAIN_FOR_EACH (drain, ctx->idl) {
        if (!strcmp(drain->chassis_name, chassis)) {
            return drain;
        }
    }
    return NULL;
}

/* Catches an unset shell variable. */
static bool
check_name(struct ctl_context *ctx, const char *kind, const char *name)
{
    if (!name[0]) {
        ctl_error(ctx, "%s: a %s name cannot be empty", ctx->argv[0], kind);
    }
    return name[0];
}

void
offload_cmd_put_members(struct ctl_context *ctx,
                        const struct nbrec_offload_pool *pool)
{
    for (size_t i = 0; i < pool->n_chassis; i++) {
        ds_put_format(&ctx->output, "    chassis %s%s\n", pool->chassis[i],
                      find_drain(ctx, pool->chassis[i]) ? " (drained)" : "");
    }
}

/* Adds to 'pool', or removes from it, the chassis in the command's arguments.
 * If 'strict', it is an error for one to be that way already. */
static void
edit_members(struct ctl_context *ctx, const struct nbrec_offload_pool *pool,
             bool add, bool strict)
{
    struct sset members = SSET_INITIALIZER(&members);

    sset_add_array(&members, pool->chassis, pool->n_chassis);
    for (int i = 2; i < ctx->argc && !ctx->error; i++) {
        const char *name = ctx->argv[i];
        bool changed = (add ? sset_add(&members, name) != NULL
                        : sset_find_and_delete(&members, name));

        if ((!add || check_name(ctx, "chassis", name)) && !changed && strict) {
            ctl_error(ctx, "%s: chassis is %s in offload pool %s",
                      name, add ? "already" : "not", pool->name);
        }
    }

    /* Written whole, so that later commands in the transaction see it. */
    const char **names = sset_array(&members);
    nbrec_offload_pool_verify_chassis(pool);
    nbrec_offload_pool_set_chassis(pool, names, sset_count(&members));
    free(names);
    sset_destroy(&members);
}

void
cmd_offload_pool_add(struct ctl_context *ctx)
{
    const char *name = ctx->argv[1];

    if (!offload_cmd_begin(ctx) || !check_name(ctx, "pool", name)) {
        return;
    }

    const struct nbrec_offload_pool *pool
        = offload_cmd_get_pool(ctx, name, false);
    if (!pool) {
        pool = nbrec_offload_pool_insert(ctx->txn);
        nbrec_offload_pool_set_name(pool, name);
    } else if (!offload_cmd_has_option(ctx, "--may-exist")) {
        ctl_error(ctx, "%s: an offload pool with this name already exists",
                  name);
        return;
    }
    edit_members(ctx, pool, true, false);
}

void
cmd_offload_pool_del(struct ctl_context *ctx)
{
    if (!offload_cmd_begin(ctx)) {
        return;
    }

    const struct nbrec_offload_pool *pool = offload_cmd_get_pool(
        ctx, ctx->argv[1], !offload_cmd_has_option(ctx, "--if-exists"));
    if (!pool) {
        return;
    }

    const struct nbrec_offload_policy *policy;
    NBREC_OFFLOAD_POLICY_FOR_EACH_SAFE (policy, ctx->idl) {
        if (policy->pool != pool) {
            continue;
        } else if (policy->port && policy->port->header_.new_datum) {
            ctl_error(ctx, "%s: offload pool is in use by port %s; run "
                      "lsp-del-offload first", pool->name, policy->port->name);
            return;
        }

        /* Its port was deleted, perhaps by this transaction, and ovn-northd
         * has yet to clean up. */
        nbrec_offload_policy_delete(policy);
    }
    nbrec_offload_pool_delete(pool);
}

void
cmd_offload_pool_list(struct ctl_context *ctx)
{
    const struct nbrec_offload_pool *only = NULL;

    if (offload_cmd_begin(ctx) && ctx->argc > 1) {
        only = offload_cmd_get_pool(ctx, ctx->argv[1], true);
    }
    if (ctx->error) {
        return;
    }

    struct shash pools = SHASH_INITIALIZER(&pools);
    const struct nbrec_offload_pool *pool;
    NBREC_OFFLOAD_POOL_FOR_EACH (pool, ctx->idl) {
        if (!only || pool == only) {
            shash_add(&pools, pool->name, pool);
        }
    }

    const struct shash_node **sorted = shash_sort(&pools);
    for (size_t i = 0; i < shash_count(&pools); i++) {
        pool = sorted[i]->data;
        ds_put_format(&ctx->output, UUID_FMT" (%s)\n",
                      UUID_ARGS(&pool->header_.uuid), pool->name);
        offload_cmd_put_members(ctx, pool);
    }
    free(sorted);
    shash_destroy(&pools);
}

static void
cmd_edit_members(struct ctl_context *ctx, bool add, const char *lax_option)
{
    if (offload_cmd_begin(ctx)) {
        const struct nbrec_offload_pool *pool
            = offload_cmd_get_pool(ctx, ctx->argv[1], true);

        if (pool) {
            edit_members(ctx, pool, add,
                         !offload_cmd_has_option(ctx, lax_option));
        }
    }
}

void
cmd_offload_pool_add_chassis(struct ctl_context *ctx)
{
    cmd_edit_members(ctx, true, "--may-exist");
}

void
cmd_offload_pool_remove_chassis(struct ctl_context *ctx)
{
    cmd_edit_members(ctx, false, "--if-exists");
}

void
cmd_chassis_drain(struct ctl_context *ctx)
{
    const char *name = ctx->argv[1];

    if (!offload_cmd_begin(ctx) || !check_name(ctx, "chassis", name)) {
        return;
    }

    if (!find_drain(ctx, name)) {
        nbrec_chassis_drain_set_chassis_name(
            nbrec_chassis_drain_insert(ctx->txn), name);
    } else if (!offload_cmd_has_option(ctx, "--may-exist")) {
        ctl_error(ctx, "%s: chassis is already drained", name);
    }
}

void
cmd_chassis_undrain(struct ctl_context *ctx)
{
    if (!offload_cmd_begin(ctx)) {
        return;
    }

    const struct nbrec_chassis_drain *drain = find_drain(ctx, ctx->argv[1]);
    if (drain) {
        nbrec_chassis_drain_delete(drain);
    } else if (!offload_cmd_has_option(ctx, "--if-exists")) {
        ctl_error(ctx, "%s: chassis is not drained", ctx->argv[1]);
    }
}
