/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NBCTL_COMMANDS_H
#define SPILLWAY_NBCTL_COMMANDS_H 1

/* What the files in this directory share. */

#include "lib/ovn-nb-idl.h"
#include "spillway/nbctl/nbctl.h"

#define OFFLOAD_WAIT_COMMAND "lsp-wait-offload"

/* nbctl.c.  A command starts by calling offload_cmd_begin().  Functions that
 * take a context put their errors there. */
bool offload_cmd_begin(struct ctl_context *);
bool offload_cmd_has_option(const struct ctl_context *, const char *name);
const struct nbrec_logical_switch_port *offload_cmd_get_port(
    struct ctl_context *, bool must_exist);
void offload_cmd_put_names(struct ds *, char **names, size_t n);

/* pool.c. */
const struct nbrec_offload_pool *offload_cmd_get_pool(
    struct ctl_context *, const char *id, bool must_exist);
void offload_cmd_put_members(struct ctl_context *,
                             const struct nbrec_offload_pool *);
void cmd_offload_pool_add(struct ctl_context *);
void cmd_offload_pool_del(struct ctl_context *);
void cmd_offload_pool_list(struct ctl_context *);
void cmd_offload_pool_add_chassis(struct ctl_context *);
void cmd_offload_pool_remove_chassis(struct ctl_context *);
void cmd_chassis_drain(struct ctl_context *);
void cmd_chassis_undrain(struct ctl_context *);

/* policy.c. */
const struct nbrec_offload_status *offload_cmd_find_status(
    const struct ovsdb_idl *, const char *port);
void cmd_lsp_set_offload(struct ctl_context *);
void cmd_lsp_get_offload(struct ctl_context *);
void cmd_lsp_del_offload(struct ctl_context *);
void cmd_lsp_pin_offload(struct ctl_context *);
void cmd_lsp_unpin_offload(struct ctl_context *);
void cmd_lsp_reseed_offload(struct ctl_context *);

/* wait.c. */
void cmd_lsp_wait_offload(struct ctl_context *);

#endif /* spillway/nbctl/commands.h */
