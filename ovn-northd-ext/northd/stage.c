/* SPDX-License-Identifier: Apache-2.0 */

/* Only the backend acknowledges.  It guards the port and drops the ACLs in one
 * step, and frontends get traffic only once they answer its probes, so no
 * stage waits for a frontend's or a sender's ovn-controller.
 *
 *     local --> preparing --ack--> dual-running --ack--> offloaded
 *      ^  ^         |                    |                   |
 *      |  +---------+                    v                   |
 *      +--------------------ack---- falling-back <-----------+
 *
 * A port that moves to another chassis goes from any stage to "preparing", or
 * to "local" if it is not to be offloaded there. */

#include <config.h>

#include "spillway/northd/stage.h"

#include "hash.h"
#include "spillway/northd/goal.h"
#include "util.h"

#define MAX_RETRY_DOUBLINGS 6

struct planner {
    const struct offload_goal *goal;
    const struct offload_row *row;
    const struct offload_ack *ack;
    const struct offload_timers *timers;
    long long int now;
    struct offload_history *history;
    struct offload_plan *plan;

    struct offload_health health;
    bool here;                  /* Is the port still on the row's backend? */
    bool acked;                 /* Has that acknowledged the row's stage? */
    bool holding;               /* Are frontends kept because most are down? */
};

void
offload_row_init(struct offload_row *row)
{
    *row = (struct offload_row) { .stage = OFFLOAD_LOCAL };
    offload_placement_init(&row->placement);
    sset_init(&row->retired);
}

void
offload_row_destroy(struct offload_row *row)
{
    if (row) {
        offload_placement_destroy(&row->placement);
        sset_destroy(&row->retired);
    }
}

void
offload_history_init(struct offload_history *history)
{
    memset(history, 0, sizeof *history);
    shash_init(&history->placed);
    shash_init(&history->down);
    shash_init(&history->retired);
    shash_init(&history->shunned);
}

void
offload_history_destroy(struct offload_history *history)
{
    if (history) {
        shash_destroy_free_data(&history->placed);
        shash_destroy_free_data(&history->down);
        shash_destroy_free_data(&history->retired);
        shash_destroy_free_data(&history->shunned);
        free(history->failure);
    }
}

/* Returns true if 'when' has come.  If not, the port is planned again then. */
static bool
is_due(struct planner *p, long long int when)
{
    if (when > p->now) {
        p->plan->deadline = MIN(p->plan->deadline, when);
    }
    return when <= p->now;
}

static bool
stage_lasted(struct planner *p, unsigned int duration)
{
    return is_due(p, p->history->stage_since + duration);
}

/* A name that is not in 'times' is new as of now. */
static long long int
get_time(const struct planner *p, const struct shash *times, const char *name)
{
    const long long int *when = shash_find_data(times, name);
    return when ? *when : p->now;
}

static void
set_time(struct shash *times, const char *name, long long int when)
{
    free(shash_replace(times, name, xmemdup(&when, sizeof when)));
}

/* Makes 'times' hold just 'names', each with the time when it first did. */
static void
update_times(const struct planner *p, struct shash *times,
             const struct sset *names)
{
    struct shash_node *node;
    SHASH_FOR_EACH_SAFE (node, times) {
        if (!sset_contains(names, node->name)) {
            free(node->data);
            shash_delete(times, node);
        }
    }

    const char *name;
    SSET_FOR_EACH (name, names) {
        if (!shash_find(times, name)) {
            set_time(times, name, p->now);
        }
    }
}

static bool
has_frontends(enum offload_state stage)
{
    return stage != OFFLOAD_LOCAL && stage != OFFLOAD_FALLING_BACK;
}

static size_t
count_common(const struct sset *a, const struct sset *b)
{
    const char *name;
    size_t n = 0;

    SSET_FOR_EACH (name, a) {
        n += sset_contains(b, name);
    }
    return n;
}

/* Brings the history up to date with the row and the ack, and derives the
 * frontends' health from it. */
static void
observe(struct planner *p)
{
    struct offload_history *history = p->history;
    struct offload_health *health = &p->health;
    const char *name;

    if (history->seq_num != p->row->seq_num) {
        /* Retired frontends start to age only when others take over. */
        if (p->row->stage == OFFLOAD_PREPARING) {
            shash_clear_free_data(&history->retired);
        }
        history->seq_num = p->row->seq_num;
        history->stage_since = p->now;
    }
    update_times(p, &history->retired, &p->row->retired);

    struct sset placed;
    offload_placement_get_chassis(&p->row->placement, &placed);
    update_times(p, &history->placed, &placed);
    SSET_FOR_EACH (name, &placed) {
        /* What a former backend saw says nothing about the new one. */
        if (p->here && sset_contains(&p->ack->down, name)) {
            sset_add(&health->down, name);
        }
        if (!sset_contains(&p->ack->ready, name)
            && !is_due(p, get_time(p, &history->placed, name)
                          + p->timers->ready)) {
            sset_add(&health->joining, name);
        }
    }
    sset_destroy(&placed);

    update_times(p, &history->down, &health->down);
    SSET_FOR_EACH (name, &health->down) {
        if (is_due(p, get_time(p, &history->down, name) + p->timers->down)) {
            sset_add(&health->dead, name);
        }
    }

    struct shash_node *node;
    SHASH_FOR_EACH (node, &history->shunned) {
        if (!is_due(p, get_time(p, &history->shunned, node->name)
                       + p->timers->shun)) {
            sset_add(&health->shunned, node->name);
        }
    }
    update_times(p, &history->shunned, &health->shunned);
}

static void
forget_failure(struct offload_history *history)
{
    free(history->failure);
    history->failure = NULL;
}

static long long int
get_retry_time(const struct planner *p)
{
    long long int pause = p->timers->retry;

    return (p->history->failed_at
            + (pause << MIN(p->history->n_failures - 1, MAX_RETRY_DOUBLINGS)));
}

static void
give_up(struct planner *p)
{
    struct offload_history *history = p->history;

    history->n_failures++;
    history->failed_at = p->now;
    forget_failure(history);
    if (!p->acked) {
        history->failure = xasprintf(
            "backend %s did not acknowledge %s; will try again",
            p->row->backend, offload_state_to_string(p->row->stage));
        return;
    }

    history->failure = xasprintf("no frontend answered backend %s; will try "
                                 "again", p->row->backend);

    const char *name;
    SSET_FOR_EACH (name, &p->row->placement.frontends) {
        set_time(&history->shunned, name, get_retry_time(p));
    }
}

static bool
is_stuck(const struct planner *p)
{
    if (p->row->stage == OFFLOAD_PREPARING) {
        return !p->acked || !count_common(&p->row->placement.frontends,
                                          &p->ack->ready);
    }
    return p->row->stage == OFFLOAD_DUAL_RUNNING && !p->acked;
}

/* Covers what may have made an attempt fail. */
static uint32_t
hash_goal(const struct offload_goal *goal)
{
    uint32_t hash = goal->wanted ? hash_string(goal->backend, 0) : 0;

    for (size_t i = 0; i < goal->n_members; i++) {
        hash = hash_string(goal->members[i].name, hash);
    }
    return hash;
}

/* Returns true if the port is to be offloaded now: the goal says so, and no
 * attempt has timed out lately. */
static bool
should_offload(struct planner *p)
{
    struct offload_history *history = p->history;
    uint32_t goal_hash = hash_goal(p->goal);

    if (history->goal_hash != goal_hash
        || p->row->stage == OFFLOAD_OFFLOADED) {
        history->goal_hash = goal_hash;
        history->n_failures = 0;
        forget_failure(history);
    }

    if (!p->goal->wanted
        || (history->failure && !is_due(p, get_retry_time(p)))) {
        return false;
    } else if (p->here && is_stuck(p) && stage_lasted(p, p->timers->stage)) {
        give_up(p);
        return false;
    }
    return true;
}

static void
enter(struct planner *p, enum offload_state stage)
{
    struct offload_row *next = &p->plan->row;

    next->stage = stage;
    next->seq_num = p->row->seq_num + 1;
    if (stage == OFFLOAD_PREPARING) {
        next->backend = p->goal->backend;
        forget_failure(p->history);
    }
}

/* Starts or ends an offload. */
static void
change_course(struct planner *p)
{
    enum offload_state stage = p->row->stage;
    bool offload = should_offload(p);

    if (stage == OFFLOAD_LOCAL) {
        if (offload) {
            enter(p, OFFLOAD_PREPARING);
        }
    } else if (!p->here || (stage == OFFLOAD_FALLING_BACK && p->acked)) {
        enter(p, offload ? OFFLOAD_PREPARING : OFFLOAD_LOCAL);
    } else if (!offload && stage != OFFLOAD_FALLING_BACK) {
        /* Preparing took no traffic off the stock path. */
        enter(p, stage == OFFLOAD_PREPARING ? OFFLOAD_LOCAL
                                            : OFFLOAD_FALLING_BACK);
    }
}

/* Goes on from a stage that the backend has acknowledged. */
static void
advance(struct planner *p)
{
    const struct sset *frontends = &p->plan->row.placement.frontends;
    size_t n_ready = count_common(frontends, &p->ack->ready);

    if (p->row->stage == OFFLOAD_DUAL_RUNNING) {
        enter(p, OFFLOAD_OFFLOADED);
    } else if (p->row->stage == OFFLOAD_PREPARING && n_ready
               && (n_ready == sset_count(frontends)
                   || stage_lasted(p, p->timers->ready))) {
        enter(p, OFFLOAD_DUAL_RUNNING);
    }
}

static void
drop_oldest_retired(struct planner *p)
{
    struct sset *retired = &p->plan->row.retired;
    const struct shash *times = &p->history->retired;
    const char *oldest = SSET_FIRST(retired);
    const char *name;

    SSET_FOR_EACH (name, retired) {
        if (get_time(p, times, name) < get_time(p, times, oldest)) {
            oldest = name;
        }
    }
    sset_find_and_delete(retired, oldest);
}

/* Retires the chassis that the plan no longer places, and lets go of those
 * that have been retired for long enough. */
static void
retire(struct planner *p)
{
    struct offload_row *next = &p->plan->row;
    struct sset before, after;
    const char *name;

    offload_placement_get_chassis(&p->row->placement, &before);
    offload_placement_get_chassis(&next->placement, &after);

    /* Until the backend falls back, it may depend on any of them. */
    bool ageing = has_frontends(p->row->stage) && has_frontends(next->stage);
    SSET_FOR_EACH (name, &p->row->retired) {
        /* A backend that still reports it has not seen it retire. */
        bool in_use = p->here && sset_contains(&p->ack->ready, name);

        if (!sset_contains(&after, name)
            && (in_use || !ageing
                || !is_due(p, get_time(p, &p->history->retired, name)
                              + p->timers->retire))) {
            sset_add(&next->retired, name);
        }
    }
    SSET_FOR_EACH (name, &before) {
        if (!sset_contains(&after, name)) {
            sset_add(&next->retired, name);
            if (ageing && sset_contains(&p->health.dead, name)) {
                set_time(&p->history->shunned, name, p->now);
            }
        }
    }
    while (sset_count(&after) + sset_count(&next->retired)
           > OFFLOAD_MAX_CHASSIS) {
        drop_oldest_retired(p);
    }

    sset_destroy(&before);
    sset_destroy(&after);
}

/* Starts another clause in the plan's reason. */
static struct ds *
add_reason(struct planner *p)
{
    struct ds *reason = &p->plan->reason;

    if (reason->length) {
        ds_put_cstr(reason, "; ");
    }
    return reason;
}

/* Lists, after 'label', those of 'names' that the plan places.  Returns true
 * if one of them shares the slots. */
static bool
report_chassis(struct planner *p, const char *label, const struct sset *names)
{
    const struct offload_placement *placement = &p->plan->row.placement;
    struct sset placed;

    offload_placement_get_chassis(placement, &placed);
    sset_intersect(&placed, names);
    if (!sset_is_empty(&placed)) {
        const char **sorted = sset_sort(&placed);

        ds_put_cstr(add_reason(p), label);
        for (size_t i = 0; sorted[i]; i++) {
            ds_put_format(&p->plan->reason, " %s", sorted[i]);
        }
        free(sorted);
    }
    sset_destroy(&placed);
    return count_common(&placement->frontends, names);
}

static void
report_frontends(struct planner *p)
{
    struct offload_plan *plan = p->plan;
    const struct offload_placement *placement = &plan->row.placement;
    bool trouble = report_chassis(p, "down:", &p->health.down);

    trouble |= report_chassis(p, "ovn-controller lags behind on:",
                              &p->ack->stale);
    if (p->holding) {
        ds_put_cstr(add_reason(p), "most frontends are down at once, so none "
                                   "is removed");
    }
    if (plan->state == OFFLOAD_OFFLOADED && trouble
        && !count_common(&placement->frontends, &p->ack->ready)) {
        plan->state = OFFLOAD_LOCAL;
        ds_put_cstr(add_reason(p), "the backend uses the stock path until a "
                                   "frontend answers");
    }

    const char *flow;
    SSET_FOR_EACH (flow, &p->goal->pins) {
        if (!smap_get(&placement->pins, flow)) {
            ds_put_format(add_reason(p), "no member is free for pin %s", flow);
        }
    }
}

static void
report(struct planner *p)
{
    struct offload_plan *plan = p->plan;
    const struct offload_row *next = &plan->row;
    bool same_stage = next->seq_num == p->row->seq_num;

    plan->state = next->stage;
    if (next->stage == OFFLOAD_LOCAL && p->goal->refused) {
        plan->state = OFFLOAD_REFUSED;
    } else if (next->stage == OFFLOAD_OFFLOADED && !(same_stage && p->acked)) {
        plan->state = OFFLOAD_DUAL_RUNNING;
    }

    plan->settled = (same_stage && sset_is_empty(&p->health.joining)
                     && offload_placement_equal(&p->row->placement,
                                                &next->placement)
                     && (next->stage == OFFLOAD_LOCAL
                         || plan->state == OFFLOAD_OFFLOADED));

    if (p->goal->reason) {
        ds_put_cstr(add_reason(p), p->goal->reason);
    }
    if (p->history->failure) {
        ds_put_cstr(add_reason(p), p->history->failure);
    }
    if (next->stage == OFFLOAD_FALLING_BACK) {
        ds_put_format(add_reason(p), "waiting for backend %s to acknowledge "
                      "the fallback", next->backend);
    } else if (has_frontends(next->stage)) {
        report_frontends(p);
    }

    /* Frontends serve the port either way, so there is nothing to undo. */
    if (next->stage == OFFLOAD_OFFLOADED && same_stage && !p->acked
        && stage_lasted(p, p->timers->stage)) {
        ds_put_format(add_reason(p), "waiting for backend %s to drop the ACLs",
                      next->backend);
    }
}

/* Initializes 'plan' with the step from 'row' toward 'goal', and updates
 * 'history'.  'row' must be as it is committed in the database, and 'ack' must
 * be from the backend that it names. */
void
offload_plan_init(struct offload_plan *plan, const struct offload_goal *goal,
                  const struct offload_row *row, const struct offload_ack *ack,
                  const struct offload_timers *timers, long long int now,
                  struct offload_history *history)
{
    struct planner p = {
        .goal = goal,
        .row = row,
        .ack = ack,
        .timers = timers,
        .now = now,
        .history = history,
        .plan = plan,
        .here = (row->seq_num && !goal->backend_unable
                 && nullable_string_is_equal(row->backend, goal->backend)),
        .acked = row->seq_num && ack->seq_num == row->seq_num,
    };
    sset_init(&p.health.joining);
    sset_init(&p.health.down);
    sset_init(&p.health.dead);
    sset_init(&p.health.shunned);

    struct offload_row *next = &plan->row;
    offload_row_init(next);
    next->seq_num = row->seq_num;
    next->stage = row->stage;
    next->backend = row->backend;
    ds_init(&plan->reason);
    plan->deadline = LLONG_MAX;

    observe(&p);
    change_course(&p);
    if (has_frontends(next->stage)) {
        p.holding = offload_place(goal, &row->placement, &p.health,
                                  next->stage != OFFLOAD_PREPARING,
                                  &next->placement);
        if (next->seq_num == row->seq_num && p.acked) {
            advance(&p);
        }
    }
    retire(&p);
    report(&p);

    if (row->seq_num && row->stage == OFFLOAD_LOCAL
        && next->stage == OFFLOAD_LOCAL && stage_lasted(&p, timers->retire)) {
        next->seq_num = 0;
    }

    sset_destroy(&p.health.joining);
    sset_destroy(&p.health.down);
    sset_destroy(&p.health.dead);
    sset_destroy(&p.health.shunned);
}

void
offload_plan_destroy(struct offload_plan *plan)
{
    if (plan) {
        offload_row_destroy(&plan->row);
        ds_destroy(&plan->reason);
    }
}
