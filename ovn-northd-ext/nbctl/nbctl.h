/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NBCTL_H
#define SPILLWAY_NBCTL_H 1

/* The boundary between ovn-nbctl and Spillway's commands. */

#include "db-ctl-base.h"

struct nbrec_acl;
struct nbrec_logical_switch;
struct nbrec_logical_switch_port;
struct timer;
struct unixctl_conn;

/* In ovn-nbctl.c. */
char *lsp_by_name_or_uuid(struct ctl_context *, const char *id,
                          bool must_exist,
                          const struct nbrec_logical_switch_port **)
    OVS_WARN_UNUSED_RESULT;

void spillway_nbctl_register(void);
const char *spillway_nbctl_usage(void);

void spillway_nbctl_pre_show(struct ctl_context *);
void spillway_nbctl_show(struct ctl_context *,
                         const struct nbrec_logical_switch *);

char *spillway_nbctl_acl_add(struct ctl_context *, const struct nbrec_acl *)
    OVS_WARN_UNUSED_RESULT;
void spillway_nbctl_acl_list(struct ctl_context *, const struct nbrec_acl *);

/* For "struct ovn_dbctl_options". */
char *spillway_nbctl_block(struct ovsdb_idl *, const struct ctl_command *,
                           size_t n_commands);
void spillway_nbctl_reply(struct ovsdb_idl *, const struct ctl_command *,
                          size_t n_commands, struct unixctl_conn *,
                          const char *output, const struct timer *timeout);
void spillway_nbctl_run(struct ovsdb_idl *);

#endif /* spillway/nbctl/nbctl.h */
