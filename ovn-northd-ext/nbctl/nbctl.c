/* SPDX-License-Identifier: Apache-2.0 */

/* The table of commands, their help, and their part of "show". */

#include <config.h>

#include "spillway/nbctl/commands.h"

#include "hmapx.h"
#include "openvswitch/vlog.h"

/* The IDL warns of each table that the server lacks.  That is no news to the
 * user of "show" on a stock database, and our commands give a better error, so
 * the warnings are kept off the console while it connects. */
static void
mute_idl(bool mute)
{
    static enum vlog_level level;
    static bool muted;
    struct vlog_module *idl = vlog_module_from_name("ovsdb_idl");

    if (mute != muted) {
        muted = mute;
        if (mute) {
            level = vlog_get_level(idl, VLF_CONSOLE);
        }
        vlog_set_levels(idl, VLF_CONSOLE,
                        mute && level == VLL_WARN ? VLL_ERR : level);
    }
}

static void
pre_offload(struct ctl_context *ctx)
{
    static const struct ovsdb_idl_table_class *const tables[] = {
        &nbrec_table_offload_pool, &nbrec_table_offload_policy,
        &nbrec_table_offload_status, &nbrec_table_offload_barrier,
        &nbrec_table_chassis_drain,
    };

    ovsdb_idl_add_column(ctx->idl, &nbrec_logical_switch_port_col_name);
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (size_t j = 0; j < tables[i]->n_columns; j++) {
            ovsdb_idl_add_column(ctx->idl, &tables[i]->columns[j]);
        }
    }
    if (!ovsdb_idl_has_ever_connected(ctx->idl)) {
        mute_idl(true);
    }
}

/* Returns true if the database can take our commands. */
bool
offload_cmd_begin(struct ctl_context *ctx)
{
    mute_idl(false);
    if (!nbrec_server_has_offload_policy_table(ctx->idl)) {
        ctl_error(ctx, "%s: the northbound database has no offload tables; "
                  "convert it to Spillway's schema", ctx->argv[0]);
        return false;
    }
    return true;
}

bool
offload_cmd_has_option(const struct ctl_context *ctx, const char *name)
{
    return shash_find(&ctx->options, name) != NULL;
}

/* Returns the port that the command's first argument names, or NULL. */
const struct nbrec_logical_switch_port *
offload_cmd_get_port(struct ctl_context *ctx, bool must_exist)
{
    const struct nbrec_logical_switch_port *port;

    ctx->error = lsp_by_name_or_uuid(ctx, ctx->argv[1], must_exist, &port);
    return port;
}

/* Appends a line of the 'n' 'names' to 's'. */
void
offload_cmd_put_names(struct ds *s, char **names, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        ds_put_format(s, "%s%s", i ? " " : "", names[i]);
    }
    ds_put_char(s, '\n');
}

void
spillway_nbctl_register(void)
{
    static const struct ctl_command_syntax commands[] = {
        { "offload-pool-add", 1, INT_MAX, "POOL [CHASSIS]...", pre_offload,
          cmd_offload_pool_add, NULL, "--may-exist", RW },
        { "offload-pool-del", 1, 1, "POOL", pre_offload,
          cmd_offload_pool_del, NULL, "--if-exists", RW },
        { "offload-pool-list", 0, 1, "[POOL]", pre_offload,
          cmd_offload_pool_list, NULL, "", RO },
        { "offload-pool-add-chassis", 2, INT_MAX, "POOL CHASSIS...",
          pre_offload, cmd_offload_pool_add_chassis, NULL, "--may-exist", RW },
        { "offload-pool-remove-chassis", 2, INT_MAX, "POOL CHASSIS...",
          pre_offload, cmd_offload_pool_remove_chassis, NULL, "--if-exists",
          RW },
        { "chassis-drain", 1, 1, "CHASSIS", pre_offload,
          cmd_chassis_drain, NULL, "--may-exist", RW },
        { "chassis-undrain", 1, 1, "CHASSIS", pre_offload,
          cmd_chassis_undrain, NULL, "--if-exists", RW },
        { "lsp-set-offload", 2, INT_MAX, "PORT POOL [KEY=VALUE]...",
          pre_offload, cmd_lsp_set_offload, NULL, "", RW },
        { "lsp-get-offload", 1, 1, "PORT", pre_offload,
          cmd_lsp_get_offload, NULL, "", RO },
        { "lsp-del-offload", 1, 1, "PORT", pre_offload,
          cmd_lsp_del_offload, NULL, "--if-exists", RW },
        { OFFLOAD_WAIT_COMMAND, 2, 2, "PORT STATE", pre_offload,
          cmd_lsp_wait_offload, NULL, "", RW },
        { "lsp-pin-offload", 2, 2, "PORT FLOW", pre_offload,
          cmd_lsp_pin_offload, NULL, "--may-exist", RW },
        { "lsp-unpin-offload", 1, 2, "PORT [FLOW]", pre_offload,
          cmd_lsp_unpin_offload, NULL, "--if-exists", RW },
        { "lsp-reseed-offload", 1, 1, "PORT", pre_offload,
          cmd_lsp_reseed_offload, NULL, "", RW },
        { NULL, 0, 0, NULL, NULL, NULL, NULL, "", RO },
    };

    ctl_register_commands(commands);
}

const char *
spillway_nbctl_usage(void)
{
    return (
    "Offload commands:\n"
    "  offload-pool-add POOL [CHASSIS]...\n"
    "                            create a pool of frontends\n"
    "  offload-pool-del POOL     delete POOL\n"
    "  offload-pool-list [POOL]  print pools and their members\n"
    "  offload-pool-add-chassis POOL CHASSIS...\n"
    "                            add each CHASSIS to POOL\n"
    "  offload-pool-remove-chassis POOL CHASSIS...\n"
    "                            remove each CHASSIS from POOL\n"
    "  chassis-drain CHASSIS     move all frontend work off CHASSIS\n"
    "  chassis-undrain CHASSIS   let CHASSIS be a frontend again\n"
    "  lsp-set-offload PORT POOL [mode=always|auto] [frontends=N]\n"
    "                            evaluate PORT's ACLs on members of POOL\n"
    "  lsp-get-offload PORT      print PORT's offload policy and state\n"
    "  lsp-del-offload PORT      bring PORT back to the stock path\n"
    "  lsp-wait-offload PORT STATE\n"
    "                            wait until PORT is in STATE\n"
    "  lsp-pin-offload PORT PROTO,IP,PORT,IP,PORT\n"
    "                            give a flow a frontend of its own\n"
    "  lsp-unpin-offload PORT [PROTO,IP,PORT,IP,PORT]\n"
    "                            unpin a flow, or all of PORT's\n"
    "  lsp-reseed-offload PORT   spread PORT's flows over its frontends anew\n"
    "\n");
}

void
spillway_nbctl_pre_show(struct ctl_context *ctx)
{
    pre_offload(ctx);
}

static void
show_status(struct ds *s, const struct nbrec_offload_status *status)
{
    ds_put_format(s, "    port %s\n        state: %s\n",
                  status->logical_port, status->state);
    if (status->reason[0]) {
        ds_put_format(s, "        reason: %s\n", status->reason);
    }
    if (status->backend[0]) {
        ds_put_format(s, "        backend: %s\n", status->backend);
    }
    if (status->n_frontends) {
        ds_put_cstr(s, "        frontends: ");
        offload_cmd_put_names(s, status->frontends, status->n_frontends);
    }
}

static void
show_pool(struct ctl_context *ctx, const struct nbrec_offload_pool *pool,
          const struct hmapx *only)
{
    struct shash statuses = SHASH_INITIALIZER(&statuses);
    const struct nbrec_offload_status *status;

    NBREC_OFFLOAD_STATUS_FOR_EACH (status, ctx->idl) {
        if (status->policy && status->policy->pool == pool
            && (!only || hmapx_contains(only, status->policy->port))) {
            shash_add(&statuses, status->logical_port, status);
        }
    }

    if (!only || !shash_is_empty(&statuses)) {
        const struct shash_node **sorted = shash_sort(&statuses);

        ds_put_format(&ctx->output, "offload-pool "UUID_FMT" (%s)\n",
                      UUID_ARGS(&pool->header_.uuid), pool->name);
        offload_cmd_put_members(ctx, pool);
        for (size_t i = 0; i < shash_count(&statuses); i++) {
            show_status(&ctx->output, sorted[i]->data);
        }
        free(sorted);
    }
    shash_destroy(&statuses);
}

/* Shows the pools and their ports.  If "show" has an argument, shows only the
 * ports of 'ls', the switch that it names, if any. */
void
spillway_nbctl_show(struct ctl_context *ctx,
                    const struct nbrec_logical_switch *ls)
{
    struct hmapx ports = HMAPX_INITIALIZER(&ports);
    const struct nbrec_offload_pool *pool;

    mute_idl(false);
    for (size_t i = 0; ls && i < ls->n_ports; i++) {
        hmapx_add(&ports, ls->ports[i]);
    }
    NBREC_OFFLOAD_POOL_FOR_EACH (pool, ctx->idl) {
        show_pool(ctx, pool, ctx->argc > 1 ? &ports : NULL);
    }
    hmapx_destroy(&ports);
}
