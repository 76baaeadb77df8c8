/* SPDX-License-Identifier: Apache-2.0 */

/* lsp-wait-offload.
 *
 * The command adds an Offload_Barrier row to its transaction, and the wait
 * starts when that has committed.  Once ovn-northd has deleted the row, no
 * status can be older than the command. */

#include <config.h>

#include "spillway/nbctl/commands.h"

#include "openvswitch/list.h"
#include "openvswitch/poll-loop.h"
#include "spillway/lib/offload.h"
#include "timer.h"
#include "unixctl.h"

/* A daemon cannot tell that a client without --timeout has gone away, and each
 * wait holds a file descriptor. */
#define MAX_DEFERRED 512

struct target {
    struct uuid port;
    char *id;                   /* As the user gave it. */
    enum offload_state state;
};

struct offload_wait {
    struct uuid barrier;
    struct target *targets;     /* Those not reached yet. */
    size_t n_targets;

    /* Only in a daemon. */
    struct ovs_list node;       /* In 'deferred'. */
    struct unixctl_conn *conn;
    char *output;
    struct timer timeout;
};

/* The waits of a daemon's clients, oldest first. */
static struct ovs_list deferred = OVS_LIST_INITIALIZER(&deferred);

/* The last barrier inserted.  Any one will do for its whole transaction. */
static struct uuid last_barrier;

void
cmd_lsp_wait_offload(struct ctl_context *ctx)
{
    enum offload_state state;

    if (!offload_cmd_begin(ctx) || !offload_cmd_get_port(ctx, true)) {
        return;
    }
    if (!offload_state_from_string(ctx->argv[2], &state)) {
        ctl_error(ctx, "%s: state must be local, preparing, dual-running, "
                  "offloaded, falling-back or refused", ctx->argv[2]);
        return;
    }

    uuid_generate(&last_barrier);
    nbrec_offload_barrier_insert_persist_uuid(ctx->txn, &last_barrier);
}

/* Returns what 'commands', which have just committed, wait for, or NULL. */
static struct offload_wait *
wait_create(struct ovsdb_idl *idl, const struct ctl_command *commands,
            size_t n_commands)
{
    struct offload_wait *wait = NULL;

    for (size_t i = 0; i < n_commands; i++) {
        const struct ctl_command *command = &commands[i];

        if (strcmp(command->syntax->name, OFFLOAD_WAIT_COMMAND)) {
            continue;
        } else if (!wait) {
            wait = xzalloc(sizeof *wait);
            wait->barrier = last_barrier;
            wait->targets = xcalloc(n_commands, sizeof *wait->targets);
        }

        /* A port that the transaction added has its UUID only now. */
        struct ctl_context ctx = { .idl = idl };
        const struct nbrec_logical_switch_port *port;
        struct target *target = &wait->targets[wait->n_targets++];

        free(lsp_by_name_or_uuid(&ctx, command->argv[1], false, &port));
        target->port = port ? port->header_.uuid : UUID_ZERO;
        target->id = xstrdup(command->argv[1]);
        offload_state_from_string(command->argv[2], &target->state);
    }
    return wait;
}

/* Returns true if 'target' is reached.  Sets '*error' if it cannot be. */
static bool
is_reached(const struct ovsdb_idl *idl, const struct target *target,
           char **error)
{
    const struct nbrec_logical_switch_port *port
        = nbrec_logical_switch_port_get_for_uuid(idl, &target->port);
    if (!port || !port->header_.new_datum) {
        *error = xasprintf("%s: port was deleted", target->id);
        return false;
    }

    const struct nbrec_offload_status *status
        = offload_cmd_find_status(idl, port->name);
    if (!status) {
        if (target->state != OFFLOAD_LOCAL) {
            *error = xasprintf("%s: port has no offload policy", port->name);
        }
        return target->state == OFFLOAD_LOCAL;
    }

    enum offload_state state;
    offload_state_from_string(status->state, &state);
    if (state == OFFLOAD_REFUSED && target->state != state) {
        *error = xasprintf("%s: offload refused: %s",
                           port->name, status->reason);
    }

    /* The other states are steps, in which a port never settles. */
    bool final = (state == OFFLOAD_LOCAL || state == OFFLOAD_OFFLOADED
                  || state == OFFLOAD_REFUSED);
    return state == target->state && (status->settled || !final);
}

static bool
wait_is_over(struct offload_wait *wait, const struct ovsdb_idl *idl,
             char **error)
{
    if (nbrec_offload_barrier_get_for_uuid(idl, &wait->barrier)) {
        return false;
    }

    for (size_t i = 0; i < wait->n_targets && !*error;) {
        if (is_reached(idl, &wait->targets[i], error)) {
            free(wait->targets[i].id);
            wait->targets[i] = wait->targets[--wait->n_targets];
        } else {
            i++;
        }
    }
    return *error || !wait->n_targets;
}

static void
wait_destroy(struct offload_wait *wait)
{
    if (wait) {
        for (size_t i = 0; i < wait->n_targets; i++) {
            free(wait->targets[i].id);
        }
        free(wait->targets);
        free(wait->output);
        free(wait);
    }
}

/* Blocks until the waits among 'commands' are over.  Returns NULL, or an error
 * that the caller must free. */
char *
spillway_nbctl_block(struct ovsdb_idl *idl, const struct ctl_command *commands,
                     size_t n_commands)
{
    struct offload_wait *wait = wait_create(idl, commands, n_commands);
    char *error = NULL;

    if (wait) {
        ovsdb_idl_enable_reconnect(idl);
        for (;;) {
            ovsdb_idl_run(idl);
            if (wait_is_over(wait, idl, &error)) {
                break;
            }
            ovsdb_idl_wait(idl);
            poll_block();
        }
        wait_destroy(wait);
    }
    return error;
}

static void
reply(struct offload_wait *wait, const char *error)
{
    if (error) {
        unixctl_command_reply_error(wait->conn, error);
    } else {
        unixctl_command_reply(wait->conn, wait->output);
    }
    ovs_list_remove(&wait->node);
    wait_destroy(wait);
}

/* Sends 'output' to 'conn' once the waits among 'commands' are over, or an
 * error if 'timeout', which may be NULL, expires first.  Does not block. */
void
spillway_nbctl_reply(struct ovsdb_idl *idl, const struct ctl_command *commands,
                     size_t n_commands, struct unixctl_conn *conn,
                     const char *output, const struct timer *timeout)
{
    struct offload_wait *wait = wait_create(idl, commands, n_commands);

    if (!wait) {
        unixctl_command_reply(conn, output);
        return;
    }

    wait->conn = conn;
    wait->output = xstrdup(output);
    if (timeout) {
        wait->timeout = *timeout;
    } else {
        timer_set_infinite(&wait->timeout);
    }

    if (ovs_list_size(&deferred) >= MAX_DEFERRED) {
        reply(CONTAINER_OF(ovs_list_front(&deferred), struct offload_wait,
                           node),
              "the daemon has too many waits, and this was the oldest");
    }
    ovs_list_push_back(&deferred, &wait->node);
}

/* Sends the replies that are due.  A daemon calls it before it sleeps. */
void
spillway_nbctl_run(struct ovsdb_idl *idl)
{
    struct offload_wait *wait;

    LIST_FOR_EACH_SAFE (wait, node, &deferred) {
        char *error = NULL;

        if (wait_is_over(wait, idl, &error)) {
            reply(wait, error);
            free(error);
        } else if (timer_expired(&wait->timeout)) {
            reply(wait, "timeout expired");
        } else {
            timer_wait(&wait->timeout);
        }
    }
}
