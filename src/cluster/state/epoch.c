#include "cluster/state/epoch.h"

#include "base/memory.h"
#include "base/random.h"

static struct span entry_of(const struct registry_answer *answer, const char *key)
{
    for (size_t i = 0; i < answer->entry_count; i++)
        if (strcmp(answer->entries[i].key, key) == 0)
            return (struct span){answer->entries[i].bytes, answer->entries[i].length};
    return (struct span){"", 0};
}

/* Which of its catalogs may have these definitions, if there is a former epoch. */
static const struct catalog *likeliest(const struct epoch *former, struct span definitions)
{
    if (!former)
        return NULL;
    bool is_proposal =
        former->roster.proposer && span_equals(definitions, span_of(&former->proposal.definitions));
    return is_proposal ? &former->proposal : &former->catalog;
}

static bool fill(struct epoch *epoch, const struct registry_answer *answer,
                 const struct epoch *former, struct failure *failure)
{
    struct span definitions = entry_of(answer, DEFINITIONS_KEY);
    struct span proposal = entry_of(answer, PROPOSAL_KEY);
    if (!roster_read(&epoch->roster, entry_of(answer, ROSTER_KEY), failure) ||
        !catalog_read(&epoch->catalog, definitions, entry_of(answer, DRAINS_KEY),
                      likeliest(former, definitions), failure))
        return false;
    if (epoch->roster.proposer && !catalog_read(&epoch->proposal, proposal, (struct span){"", 0},
                                                likeliest(former, proposal), failure))
        return false;

    epoch->name_hashes = memory_allocate((epoch->roster.live_count + 1) * sizeof(uint64_t));
    if (!epoch->name_hashes)
        return fail_memory(failure);
    for (size_t i = 0; i < epoch->roster.live_count; i++)
        epoch->name_hashes[i] = name_hash(epoch->roster.live[i].name);
    return true;
}

struct epoch *epoch_read(const struct registry_answer *answer, const struct epoch *former,
                         struct failure *failure)
{
    struct epoch *epoch = memory_zeroed(sizeof *epoch);
    if (epoch ? fill(epoch, answer, former, failure) : fail_memory(failure))
        return epoch;
    epoch_free(epoch);
    return NULL;
}

void epoch_free(struct epoch *epoch)
{
    if (!epoch)
        return;
    roster_free(&epoch->roster);
    catalog_free(&epoch->catalog);
    catalog_free(&epoch->proposal);
    free(epoch->name_hashes);
    free(epoch);
}

const struct member *epoch_home(const struct epoch *epoch, const char *name)
{
    const struct definition *definition = catalog_find(&epoch->catalog, name);
    const char *wish = definition ? definition->home : NULL;
    uint64_t key = name_hash(definition_whole_name(definition, name)), best_score = 0;
    const struct member *best = NULL;

    for (size_t i = 0; i < epoch->roster.live_count; i++) {
        const struct member *member = &epoch->roster.live[i];
        if (wish && strcmp(wish, member->name) == 0)
            return member;
        uint64_t score = random_mix(key ^ epoch->name_hashes[i]);
        if (!best || score > best_score) {
            best = member;
            best_score = score;
        }
    }
    return best;
}

bool epochs_place_alike(const struct epoch *a, const struct epoch *b)
{
    if (a->roster.live_count != b->roster.live_count ||
        !catalogs_define_alike(&a->catalog, &b->catalog))
        return false;
    for (size_t i = 0; i < a->roster.live_count; i++)
        if (strcmp(a->roster.live[i].name, b->roster.live[i].name) != 0)
            return false;
    return true;
}
