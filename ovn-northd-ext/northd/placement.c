/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>

#include "spillway/northd/placement.h"

#include "spillway/lib/offload.h"
#include "spillway/northd/goal.h"
#include "util.h"

/* From best to worst.  A dead frontend beats a shunned member, so that two
 * dead chassis do not keep replacing each other. */
enum tier {
    TIER_SERVING,
    TIER_UNSURE,                /* A frontend that is joining, or just down. */
    TIER_SPARE,
    TIER_DEAD,
    TIER_SHUNNED,
};

enum role {
    ROLE_NONE,
    ROLE_FRONTEND,
    ROLE_PIN,
};

struct candidate {
    const struct offload_member *member;
    enum tier tier;
    enum role role;
};

struct placer {
    const struct offload_goal *goal;
    const struct offload_placement *old;
    const struct offload_health *health;
    bool hold;                  /* Keep frontends that are down? */

    struct candidate *candidates;   /* One for each member of 'goal'. */
    struct candidate *chosen[OFFLOAD_MAX_FRONTENDS];    /* Best first. */
    size_t n_chosen;
};

#define FOR_EACH_CANDIDATE(C, PLACER)                   \
    for (struct candidate *C = (PLACER)->candidates;    \
         C < &(PLACER)->candidates[(PLACER)->goal->n_members]; C++)

void
offload_placement_init(struct offload_placement *placement)
{
    sset_init(&placement->frontends);
    smap_init(&placement->pins);
}

void
offload_placement_destroy(struct offload_placement *placement)
{
    if (placement) {
        sset_destroy(&placement->frontends);
        smap_destroy(&placement->pins);
    }
}

bool
offload_placement_equal(const struct offload_placement *a,
                        const struct offload_placement *b)
{
    return (sset_equals(&a->frontends, &b->frontends)
            && smap_equal(&a->pins, &b->pins));
}

/* Initializes 'chassis' with every name in 'placement'. */
void
offload_placement_get_chassis(const struct offload_placement *placement,
                              struct sset *chassis)
{
    const struct smap_node *pin;

    sset_clone(chassis, &placement->frontends);
    SMAP_FOR_EACH (pin, &placement->pins) {
        sset_add(chassis, pin->value);
    }
}

static enum tier
get_tier(const struct placer *p, const char *name)
{
    const struct offload_health *health = p->health;

    if (sset_contains(&health->dead, name)) {
        return TIER_DEAD;
    } else if (!sset_contains(&p->old->frontends, name)) {
        return (sset_contains(&health->shunned, name) ? TIER_SHUNNED
                : TIER_SPARE);
    }
    return (sset_contains(&health->down, name)
            || sset_contains(&health->joining, name)
            ? TIER_UNSURE : TIER_SERVING);
}

static struct candidate *
find_candidate(const struct placer *p, const char *name)
{
    FOR_EACH_CANDIDATE (c, p) {
        if (!strcmp(c->member->name, name)) {
            return c;
        }
    }
    return NULL;
}

/* When most frontends seem down, the fault is more likely the backend's or
 * the network's.  Spares that were added beside them do not dilute that. */
static bool
most_are_down(const struct placer *p)
{
    size_t n = 0, n_down = 0;

    FOR_EACH_CANDIDATE (c, p) {
        if (sset_contains(&p->old->frontends, c->member->name)) {
            n++;
            n_down += sset_contains(&p->health->down, c->member->name);
        }
    }
    return 2 * n_down > MIN(n, p->goal->n_frontends);
}

static bool
is_better(const struct candidate *a_, const struct candidate *b_,
          const char *avoid_rack)
{
    const struct offload_member *a = a_->member, *b = b_->member;
    bool avoid_a = nullable_string_is_equal(a->rack, avoid_rack);
    bool avoid_b = nullable_string_is_equal(b->rack, avoid_rack);

    return (a_->tier != b_->tier ? a_->tier < b_->tier
            : avoid_a != avoid_b ? avoid_b
            : a->near != b->near ? a->near
            : a->load < b->load);
}

/* Returns the best candidate that has no role, or NULL.  If 'avoid_rack' is
 * nonnull, other racks are better. */
static struct candidate *
find_best(const struct placer *p, const char *avoid_rack)
{
    struct candidate *best = NULL;

    FOR_EACH_CANDIDATE (c, p) {
        if (c->role == ROLE_NONE
            && (!best || is_better(c, best, avoid_rack))) {
            best = c;
        }
    }
    return best;
}

/* Returns the rack that all chosen frontends are in, or NULL. */
static const char *
only_rack(const struct placer *p)
{
    const char *rack = p->n_chosen ? p->chosen[0]->member->rack : NULL;

    for (size_t i = 1; i < p->n_chosen; i++) {
        if (strcmp(p->chosen[i]->member->rack, rack)) {
            return NULL;
        }
    }
    return rack;
}

static void
choose_frontends(struct placer *p)
{
    while (p->n_chosen < p->goal->n_frontends) {
        bool last = p->n_chosen == p->goal->n_frontends - 1;
        struct candidate *c = find_best(p, last ? only_rack(p) : NULL);

        if (!c) {
            break;
        }
        c->role = ROLE_FRONTEND;
        p->chosen[p->n_chosen++] = c;
    }
}

/* Leaves at least one member for the slots. */
static void
keep_pins(struct placer *p, struct smap *pins)
{
    const struct smap_node *pin;

    SMAP_FOR_EACH (pin, &p->old->pins) {
        struct candidate *c = find_candidate(p, pin->value);

        if (c && (c->tier != TIER_DEAD || p->hold)
            && sset_contains(&p->goal->pins, pin->key)
            && smap_count(pins) + 1 < p->goal->n_members) {
            c->role = ROLE_PIN;
            smap_add(pins, pin->key, pin->value);
        }
    }
}

static bool
is_sound(const struct placer *p, const struct candidate *c)
{
    return (c && c->tier <= TIER_SPARE
            && !sset_contains(&p->health->down, c->member->name));
}

/* Returns a spare member, or else the worst of two or more sound frontends,
 * which it removes from 'chosen', or else NULL. */
static struct candidate *
take_for_pin(struct placer *p)
{
    struct candidate *c = find_best(p, NULL);
    if (is_sound(p, c)) {
        return c;
    }

    size_t n_sound = 0, worst = 0;
    for (size_t i = 0; i < p->n_chosen; i++) {
        if (is_sound(p, p->chosen[i])) {
            n_sound++;
            worst = i;
        }
    }
    if (n_sound < 2) {
        return NULL;
    }

    c = p->chosen[worst];
    p->n_chosen--;
    for (size_t i = worst; i < p->n_chosen; i++) {
        p->chosen[i] = p->chosen[i + 1];
    }
    return c;
}

static void
add_pins(struct placer *p, struct smap *pins)
{
    const char *flow;

    SSET_FOR_EACH (flow, &p->goal->pins) {
        struct candidate *c = smap_get(pins, flow) ? NULL : take_for_pin(p);

        if (c) {
            c->role = ROLE_PIN;
            smap_add(pins, flow, c->member->name);
        }
    }
}

/* Fills 'frontends' with the chosen ones and those old ones that must stay a
 * while longer. */
static void
hand_over(const struct placer *p, bool in_use, struct sset *frontends)
{
    struct sset leaving = SSET_INITIALIZER(&leaving);
    size_t n_held = 0;
    const char *name;

    SSET_FOR_EACH (name, &p->old->frontends) {
        const struct candidate *c = find_candidate(p, name);

        if (c && c->role != ROLE_NONE) {
            if (c->role == ROLE_FRONTEND) {
                sset_add(frontends, name);
            }
        } else if (sset_contains(&p->health->down, name)) {
            if (c && p->hold) {
                sset_add(frontends, name);
                n_held++;
            }
        } else if (in_use && sset_contains(&p->goal->serving, name)
                   && (sset_is_empty(&leaving)
                       || (p->n_chosen + n_held + sset_count(&leaving)
                           < OFFLOAD_MAX_FRONTENDS))) {
            sset_add(&leaving, name);
        }
    }

    /* One for which there is no room yet is added once the others left. */
    bool joining = false;
    for (size_t i = 0; i < p->n_chosen; i++) {
        name = p->chosen[i]->member->name;
        if (sset_contains(frontends, name)) {
            joining |= sset_contains(&p->health->joining, name);
        } else if (sset_count(frontends) + sset_count(&leaving)
                   < OFFLOAD_MAX_FRONTENDS) {
            sset_add(frontends, name);
            joining = true;
        }
    }

    if (joining) {
        SSET_FOR_EACH (name, &leaving) {
            sset_add(frontends, name);
        }
    }
    sset_destroy(&leaving);
}

/* Stores in 'new', which must be empty, the next step from 'old' toward
 * 'goal'.  If 'in_use', traffic goes through 'old', so a frontend that is to
 * leave stays for as long as another is joining.
 *
 * Returns true if most frontends are down, and are therefore kept. */
bool
offload_place(const struct offload_goal *goal,
              const struct offload_placement *old,
              const struct offload_health *health, bool in_use,
              struct offload_placement *new)
{
    struct placer p = {
        .goal = goal,
        .old = old,
        .health = health,
        .candidates = xcalloc(goal->n_members, sizeof(struct candidate)),
    };

    for (size_t i = 0; i < goal->n_members; i++) {
        p.candidates[i].member = &goal->members[i];
        p.candidates[i].tier = get_tier(&p, goal->members[i].name);
    }
    p.hold = most_are_down(&p);

    keep_pins(&p, &new->pins);
    choose_frontends(&p);
    add_pins(&p, &new->pins);
    hand_over(&p, in_use, &new->frontends);

    free(p.candidates);
    return p.hold;
}
