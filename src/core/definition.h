/* What an operator says a resource is. Zero is the default of every field but `patience`. */
#pragma once

#include "base/failure.h"
#include "core/limits.h"

enum resource_kind {
    KIND_LOCK,
    KIND_COUNTER,
    KIND_POOL,
};

enum order {
    ORDER_FAIR,
    ORDER_LOTTERY,
    ORDER_VALUE,
    ORDER_SHARE,
};

enum overbook {
    OVERBOOK_NONE,
    OVERBOOK_OBLIVIOUS,
    OVERBOOK_SAFE,
    OVERBOOK_LINEAR,
    OVERBOOK_FORECAST,
};

/* Which holds leave a member dirty. */
enum clean {
    CLEAN_NEVER,
    CLEAN_ALWAYS,
    CLEAN_FAILED,
};

enum {
    DEFAULT_PATIENCE = 8
};

/* The `patience` of a definition that gives none: DEFAULT_PATIENCE, but see core/state/credit.h. */
#define UNSTATED_PATIENCE UINT32_MAX

#define DEFAULT_HALF_LIFE_US (INT64_C(24) * 3600 * 1000000)

/* One entry of `shares`. */
struct user_weight {
    const char *user;
    double weight;
};

struct variable {
    const char *name, *value;
};

#define VARIABLE_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

struct variable_list {
    struct variable *items;
    size_t count;
};

struct member_definition {
    const char *name; /* without the pool's */
    const char **labels;
    size_t label_count;
    struct variable_list env;
    uint64_t units; /* 0: its pool's */
};

/* A new field also goes into definition_equals(), and a new pointer into definition_copy(). */
struct definition {
    const char *name;
    struct member_definition *members;
    size_t member_count;
    uint64_t units; /* of a counter, or of each member of a pool that has none of its own */
    uint64_t seats; /* how many may share a lock or member; 0: any number */
    enum order order;
    uint32_t patience;
    int64_t max_us;
    const char *env;           /* the variable that gets a pool's granted members */
    struct variable_list vars; /* fixed, for any grant of the resource */
    const char *home;
    enum clean clean;
    enum overbook overbook;
    double risk;
    int64_t turn_us;
    struct user_weight *weights; /* a user who is not listed has 1 */
    size_t weight_count;
    int64_t half_life_us;
    uint64_t per_user; /* the most members or units that one user holds at once */
    double top_priority;
    bool has_top_priority;
    bool is_local;   /* a member that is labelled host=H goes only to clients on H */
    bool is_prefix;  /* a template: each name that starts with `name` is a resource like this one */
    int64_t idle_us; /* a hold ends once a tender has seen it unused for so long */
};

static inline enum resource_kind definition_kind(const struct definition *definition)
{
    return definition->member_count ? KIND_POOL : definition->units ? KIND_COUNTER : KIND_LOCK;
}

/* The name of the whole resource that `name` is under `definition`, which may be NULL: for a member
 * its pool's, and otherwise its own. */
static inline const char *definition_whole_name(const struct definition *definition,
                                                const char *name)
{
    return definition && !definition->is_prefix ? definition->name : name;
}

/* The units of a counter, or with `member` of that member of a pool. */
static inline uint64_t definition_units(const struct definition *definition,
                                        const struct member_definition *member)
{
    return member && member->units ? member->units : definition->units;
}

/* How many passes make a waiter overdue. `definition` may be NULL. */
static inline uint32_t definition_patience(const struct definition *definition)
{
    return definition && definition->patience != UNSTATED_PATIENCE ? definition->patience
                                                                   : DEFAULT_PATIENCE;
}

/* Whether a definition makes sense by itself: its names, its limits, no member twice, and keys that
 * suit its kind. */
bool definition_check(const struct definition *definition, struct failure *failure);

/* A deep copy in one block, for free(). */
struct definition *definition_copy(const struct definition *definition);

/* Whether the two have the same value for every key, with their lists in the same order. */
bool definition_equals(const struct definition *a, const struct definition *b);

/* Whether `text` can be a name, group, label or owner; `what` says which, for the message. */
bool name_check(const char *what, const char *text, struct failure *failure);
