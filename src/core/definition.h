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
};

enum overbook {
    OVERBOOK_NONE,
    OVERBOOK_OBLIVIOUS,
    OVERBOOK_SAFE,
    OVERBOOK_LINEAR,
    OVERBOOK_FORECAST,
};

enum {
    DEFAULT_PATIENCE = 8
};

struct variable {
    const char *name, *value;
};

struct member_definition {
    const char *name; /* without the pool's */
    const char **labels;
    size_t label_count;
    struct variable *env;
    size_t env_count;
};

struct definition {
    const char *name;
    struct member_definition *members;
    size_t member_count;
    uint64_t units; /* of a counter, or of each member of a pool */
    uint64_t seats; /* how many may share a lock or member; 0: any number */
    enum order order;
    uint32_t patience;
    int64_t max_us;
    const char *env; /* the variable that gets a pool's granted members */
    const char *home;
    enum overbook overbook;
    double risk;
    int64_t turn_us;
};

static inline enum resource_kind definition_kind(const struct definition *definition)
{
    return definition->member_count ? KIND_POOL : definition->units ? KIND_COUNTER : KIND_LOCK;
}

/* Whether it makes sense by itself: names, limits, no member twice, and keys that suit its kind. */
bool definition_check(const struct definition *definition, struct failure *failure);

/* A deep copy in one block, for free(). */
struct definition *definition_copy(const struct definition *definition);

/* Whether `text` can be a name, group, label or owner; `what` says which, for the message. */
bool name_check(const char *what, const char *text, struct failure *failure);
