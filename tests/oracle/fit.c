/* Whether a wish could be granted. Where there is doubt the answer is no. */
#include "model.h"

bool can_share(struct model_share a, struct model_share b)
{
    if (a.is_served && b.is_served && a.group == b.group)
        return a.size == b.size;
    int group = a.is_served ? 0 : a.group;
    return group == (b.is_served ? 0 : b.group) && (group || (a.size && b.size));
}

static bool meets(enum expression expression, unsigned labels)
{
    bool x = labels & 1, y = labels & 2;
    const bool truths[EXPRESSION_COUNT] = {true, x || y, !x, !x || y};
    return truths[expression];
}

static bool is_in_place(const struct model_resource *resource, int member,
                        const struct model_claim *claim)
{
    unsigned hosts = resource->member[member].hosts;
    return !hosts || ((!resource->is_local || hosts & claim->host) &&
                      (!claim->agreed || hosts & claim->agreed));
}

member_set suitable_members(const struct model *model, const struct model_claim *claim)
{
    const struct model_resource *resource = &model->resources[claim->resource];
    member_set set = 0;
    for (int member = 0; member < MEMBERS; member++)
        if ((claim->member == ANY_MEMBER || claim->member == member) &&
            (resource->member[member].labels & claim->labels) == claim->labels &&
            claim->size <= units_of(resource, member) &&
            meets(claim->expression, resource->member[member].labels) &&
            is_in_place(resource, member, claim))
            set |= 1U << member;
    return set & resource->members;
}

int needed(const struct model *model, const struct model_claim *claim)
{
    const struct model_resource *resource = &model->resources[claim->resource];
    if (claim->count != ALL)
        return claim->count;
    if (resource->kind == KIND_COUNTER)
        return resource->units;
    struct model_claim anywhere = *claim;
    anywhere.agreed = 0;
    return LARGER(1, __builtin_popcount(suitable_members(model, &anywhere)));
}

/* Hall's theorem: no set of claims may need more members than they can use between them. */
bool can_match(const struct model *model, const struct wish *wish, int resource,
               const member_set *usable)
{
    for (unsigned subset = 1; subset < 1U << wish->claim_count; subset++) {
        member_set members = 0;
        int need = 0;
        for (int i = 0; i < wish->claim_count; i++) {
            if (!(subset >> i & 1) || wish->claims[i].resource != resource)
                continue;
            members |= usable[i];
            need += needed(model, &wish->claims[i]);
        }
        if (need > __builtin_popcount(members))
            return false;
    }
    return true;
}

static bool state_admits(const struct model_member *member, const struct wish *wish,
                         struct obstacles in_way)
{
    if (wish->repairs || !in_way.counts_drained)
        return true;
    return !member->is_drained &&
           (wish->cleans ? member->is_dirty : !member->is_dirty || !in_way.counts_dirty);
}

static bool has_room(const struct model *model, const struct wish *wish,
                     const struct model_claim *claim, int member, struct obstacles in_way)
{
    const struct model_resource *resource = &model->resources[claim->resource];
    bool is_counter = resource->kind == KIND_COUNTER;
    struct model_share wanted = {1, claim->size, claim->group, wish->has_resident && claim->group};
    unsigned charged_groups = wanted.is_served << wanted.group;
    int units = is_counter ? needed(model, claim) + in_way.kept_units : claim->size;
    int seats = 1;

    for (entry_set rest = in_way.holds; rest; rest &= rest - 1) {
        const struct entry *hold = &model->entries[__builtin_ctzll(rest)];
        struct model_share share = hold->shares[claim->resource][member];
        if (!share.count)
            continue;
        bool is_preparing = hold->must_set_up && !in_way.without_set_ups &&
                            (!share.is_served || share.group == wanted.group);
        if (!is_counter && (!can_share(share, wanted) || is_preparing))
            return false;
        if (in_way.doubts_joining && must_join_whole(model, wish, claim->resource, member))
            return false;
        if (!share.is_served || !(charged_groups >> share.group & 1))
            units += is_counter ? share.count : share.size;
        charged_groups |= share.is_served << share.group;
        seats += !hold->wish.is_resident;
    }
    if (has_member(in_way.closed, member))
        return false;
    return units <= units_of(resource, member) && (!resource->seats || seats <= resource->seats);
}

/* Amounts are in sixtieths of a member or unit, which every size up to MOST_UNITS divides. */
static int amount_of(const struct model_resource *resource, int count, int size)
{
    int largest = 0;
    for (int member = 0; member < MEMBERS; member++)
        if (has_member(resource->members, member))
            largest = LARGER(largest, units_of(resource, member));
    return count * (size && size < largest ? 60 * size / largest : 60);
}

bool is_within_cap(struct model *model, int user, const struct wish *wish, int resource,
                   entry_set holds)
{
    const struct model_resource *defined = &model->resources[resource];
    int amount = 0;
    if (!defined->per_user || (wish && wish->cleans))
        return true;
    for (int i = 0; wish && i < wish->claim_count; i++)
        if (wish->claims[i].resource == resource)
            amount += amount_of(defined, needed(model, &wish->claims[i]), wish->claims[i].size);
    for (; holds; holds &= holds - 1) {
        const struct entry *hold = &model->entries[__builtin_ctzll(holds)];
        for (int member = 0; member < MEMBERS && hold->wish.user == user && !hold->wish.cleans &&
                             !hold->wish.is_resident;
             member++) {
            struct model_share share = hold->shares[resource][member];
            if (has_member(defined->members, member))
                amount += amount_of(defined, share.count, share.size);
        }
    }
    return amount <= 60 * defined->per_user;
}

bool fits_on(struct model *model, const struct wish *wish, int resource, struct obstacles in_way)
{
    member_set usable[CLAIMS] = {0};
    if (!is_within_cap(model, wish->user, wish, resource, in_way.holds))
        return false;
    for (int i = 0; i < wish->claim_count; i++) {
        const struct model_claim *claim = &wish->claims[i];
        if (claim->resource != resource)
            continue;
        member_set suitable = suitable_members(model, claim);
        for (int member = 0; member < MEMBERS; member++)
            if (has_member(suitable, member) && has_room(model, wish, claim, member, in_way) &&
                state_admits(&model->resources[resource].member[member], wish, in_way))
                usable[i] |= 1U << member;
        if (model->resources[resource].kind == KIND_COUNTER)
            return usable[i];
    }
    return can_match(model, wish, resource, usable);
}

struct wish agreeing_on(const struct wish *wish, int host)
{
    struct wish narrowed = *wish;
    narrowed.has_same = false;
    for (int i = 0; i < wish->claim_count; i++)
        narrowed.claims[i].agreed = 1U << host;
    return narrowed;
}

bool fits(struct model *model, const struct wish *wish, struct obstacles in_way)
{
    for (int host = 0; wish->has_same && host < HOSTS; host++) {
        struct wish narrowed = agreeing_on(wish, host);
        if (fits(model, &narrowed, in_way))
            return true;
    }
    if (wish->has_same)
        return false;
    for (int i = 0; i < wish->claim_count; i++)
        if (!fits_on(model, wish, wish->claims[i].resource, in_way))
            return false;
    return true;
}

bool is_possible(struct model *model, const struct wish *wish)
{
    return fits(model, wish, (struct obstacles){0});
}

bool awaits_set_up(struct model *model, const struct wish *wish)
{
    EACH_ENTRY (hold, model, HOLD)
        for (int i = 0; i < wish->claim_count && hold->must_set_up; i++)
            for (int member = 0; member < MEMBERS; member++)
                if (wish->claims[i].group &&
                    hold->shares[wish->claims[i].resource][member].group == wish->claims[i].group)
                    return true;
    return may_not_join(model, wish);
}
