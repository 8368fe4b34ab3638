/* Judges what a job joins: a set-up or a resident, on just the members that it has. */
#include <inttypes.h>

#include "model.h"

static unsigned locks_of(const struct entry *hold, int first_resource, bool is_served)
{
    unsigned set = 0;
    for (int resource = first_resource; resource < RESOURCES; resource++)
        for (int member = 0; member < MEMBERS; member++) {
            struct model_share share = hold->shares[resource][member];
            if (share.count && share.group && share.is_served == is_served)
                set |= 1U << (resource * MEMBERS + member);
        }
    return set;
}

unsigned grouped_members(const struct entry *hold)
{
    return locks_of(hold, LOCKS + COUNTERS, false);
}

static unsigned served_locks(const struct entry *hold)
{
    return locks_of(hold, 0, true);
}

static int group_at(const struct entry *hold, int bit)
{
    return hold->shares[bit / MEMBERS][bit % MEMBERS].group;
}

entry_set served_with(struct model *model, const struct entry *hold, bool is_resident)
{
    entry_set set = 0;
    EACH_ENTRY (other, model, HOLD)
        for (unsigned both = served_locks(hold) & served_locks(other); both; both &= both - 1)
            if (other != hold && other->wish.is_resident == is_resident &&
                group_at(other, __builtin_ctz(both)) == group_at(hold, __builtin_ctz(both)))
                set |= only(model, other);
    return set;
}

static bool names_group_of(const struct wish *wish, const struct entry *hold)
{
    for (int i = 0; i < wish->claim_count; i++)
        for (int member = 0; member < MEMBERS && wish->claims[i].group; member++)
            if (hold->shares[wish->claims[i].resource][member].group == wish->claims[i].group)
                return true;
    return false;
}

static int count_grouped(const struct model *model, const struct wish *wish)
{
    int count = 0;
    for (int i = 0; i < wish->claim_count; i++)
        count += wish->claims[i].group ? needed(model, &wish->claims[i]) : 0;
    return count;
}

bool must_join_whole(const struct model *model, const struct wish *wish, int resource, int member)
{
    const struct model_member *set_up = &model->resources[resource].member[member];
    return wish->can_set_up && model->resources[resource].kind == KIND_POOL && set_up->set_up_for &&
           (count_grouped(model, wish) > 1 || __builtin_popcount(set_up->set_up_with) > 1);
}

bool may_not_join(struct model *model, const struct wish *wish)
{
    int count = count_grouped(model, wish);
    EACH_ENTRY (hold, model, HOLD) {
        if (!names_group_of(wish, hold))
            continue;
        if (hold->wish.is_resident && wish->has_resident &&
            (count > 1 || hold->is_warned || __builtin_popcount(served_locks(hold)) > 1))
            return true;
        for (unsigned rest = wish->can_set_up ? grouped_members(hold) : 0; rest; rest &= rest - 1) {
            int bit = __builtin_ctz(rest);
            unsigned with = model->resources[bit / MEMBERS].member[bit % MEMBERS].set_up_with;
            if (count > 1 || __builtin_popcount(with) > 1)
                return true;
        }
    }
    /* One that has had holds warned for it starts the resident for all. */
    EACH_ENTRY (other, model, WAITER)
        if (wish->has_resident && other->wish.has_resident && &other->wish != wish &&
            request_view(arbiter_find(model->arbiter, other->id)).is_reserving)
            return true;
    return false;
}

static void judge_job(struct model *model, const struct entry *job)
{
    entry_set residents = served_with(model, job, true);
    REQUIRE(model, job->must_set_up == !residents, "it %s start its resident",
            residents ? "should not" : "should");
    EACH_ENTRY (other, model, HOLD) {
        REQUIRE(model, !(served_with(model, job, false) & only(model, other) && other->must_set_up),
                "#%" PRIu64 " is still starting its resident", other->id);
        REQUIRE(model,
                !(residents & only(model, other)) ||
                    (!other->is_warned && served_locks(other) == served_locks(job)),
                "it cannot use resident #%" PRIu64, other->id);
    }
}

void judge_joining(struct model *model, const struct entry *hold)
{
    if (hold->wish.is_resident)
        model->tally->residents++;
    else if (hold->wish.has_resident)
        judge_job(model, hold);
    EACH_ENTRY (resident, model, HOLD)
        if (served_with(model, hold, true) & only(model, resident))
            resident->unused_ticks = 0;
    if (!hold->wish.can_set_up || hold->must_set_up || hold->parent || model->has_shrunk)
        return;
    for (unsigned rest = grouped_members(hold); rest; rest &= rest - 1) {
        int resource = __builtin_ctz(rest) / MEMBERS, member = __builtin_ctz(rest) % MEMBERS;
        REQUIRE(model,
                model->resources[resource].member[member].set_up_with == grouped_members(hold),
                "%s was set up with other members", resource_name(resource, member));
    }
}

/* A job that has ended before its resident was ready may have left others of an earlier one. */
void judge_resident_warning(struct model *model, const struct entry *resident, enum cause cause)
{
    if (cause == CAUSE_REVOKED || (cause == CAUSE_UNUSED && model->last_ended.must_set_up))
        return;
    EACH_ENTRY (job, model, HOLD)
        REQUIRE(model,
                !(served_with(model, resident, false) & only(model, job)) ||
                    (cause == CAUSE_WANTED && (job->is_warned || job->wish.gives_way)),
                "resident #%" PRIu64 " is warned while #%" PRIu64 " uses it", resident->id,
                job->id);
}

void judge_linger(struct model *model, struct entry *resident)
{
    bool is_unused = !served_with(model, resident, false) && !resident->is_warned &&
                     model->tick > model->paused_until_tick;
    resident->unused_ticks = is_unused ? resident->unused_ticks + 1 : 0;
    REQUIRE(model, resident->unused_ticks <= LINGER_TICKS, "resident #%" PRIu64 " lingers too long",
            resident->id);
}
