/* The variables that a hold's resources give to its job.
 *
 * A hold keeps them to its end, whatever becomes of the definitions. So they can be written down as
 * a *record*: a run of entries, each a list of strings that an empty string ends. An entry has a
 * kind and a resource's name in one string, and then each variable's name and value. */
#include "base/memory.h"
#include "core/state/resource.h"
#include "core/view.h"

enum entry_kind {
    ENTRY_FIXED = 'f',  /* the `vars` of a lock, counter or pool */
    ENTRY_MEMBER = 'm', /* a member's own */
};

/* ---- Reading a record ---- */

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

/* A record may come from the store, so nothing is taken on trust. NULL if the entry is cut off. */
static const char *end_of_entry(const char *at, const char *end)
{
    for (size_t count = 0; at < end; count++) {
        const char *nul = memchr(at, '\0', (size_t)(end - at));
        if (!nul || (nul == at && count == 0))
            return NULL;
        if (nul == at && count % 2)
            return nul + 1;
        at = nul + 1;
    }
    return NULL;
}

struct kept_entry {
    struct span bytes;
    struct span fixed; /* the last entry of that kind in its record, up to and including this one */
    size_t depth;      /* 0 for the hold's own, and more for each hold around it */
};

static int by_key(const void *left, const void *right)
{
    const struct kept_entry *a = left, *b = right;
    return strcmp(a->bytes.bytes, b->bytes.bytes);
}

static int by_key_then_depth(const void *left, const void *right)
{
    const struct kept_entry *a = left, *b = right;
    return by_key(a, b) ?: (a->depth > b->depth) - (a->depth < b->depth);
}

/* Sorts what the hold, and the holds around it, have kept. */
static void index_kept(const struct request *hold, struct buffer *index)
{
    for (size_t depth = 0; hold && hold->extra; hold = parent_of(hold), depth++) {
        const char *at = hold->extra->variables.bytes, *next;
        const char *end = at ? at + hold->extra->variables.length : NULL;
        struct kept_entry entry = {.depth = depth};
        for (; at && (next = end_of_entry(at, end)); at = next) {
            entry.bytes = (struct span){at, (size_t)(next - at)};
            if (*at == ENTRY_FIXED)
                entry.fixed = entry.bytes;
            buffer_add(index, &entry, sizeof entry);
        }
    }
    if (index->length)
        qsort(index->bytes, index->length / sizeof(struct kept_entry), sizeof(struct kept_entry),
              by_key_then_depth);
}

/* Only an inherited share has the variables that an outer hold has kept. */
static const struct kept_entry *find_kept(const struct buffer *index, const struct claim *share,
                                          enum entry_kind kind)
{
    if (!index->length)
        return NULL;
    char key[1 + LONGEST_NAME + 1] = {(char)kind};
    memcpy(key + 1, share->resource->name, strlen(share->resource->name));
    const struct kept_entry *first = (const struct kept_entry *)index->bytes;
    const struct kept_entry *found = bsearch(&(struct kept_entry){.bytes.bytes = key}, first,
                                             index->length / sizeof *first, sizeof *first, by_key);
    while (found && found > first && by_key(found - 1, found) == 0)
        found--;
    return found && (found->depth == 0 || inherited_from(share->resource)) ? found : NULL;
}

/* ---- Writing one ---- */

static void add_string(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

static void add_entry(struct buffer *out, enum entry_kind kind, const char *name,
                      struct variable first, struct variable_list rest)
{
    buffer_add(out, &(char){(char)kind}, 1);
    add_string(out, name);
    if (first.name) {
        add_string(out, first.name);
        add_string(out, first.value);
    }
    for (size_t i = 0; i < rest.count; i++) {
        add_string(out, rest.items[i].name);
        add_string(out, rest.items[i].value);
    }
    add_string(out, "");
}

struct recording {
    struct buffer *out;
    struct buffer kept;
    const void *last_fixed; /* the members of one claim have it in common */
};

/* Whether an entry of `vars` is of the resource, or of its pool. */
static bool is_fixed_for(struct span fixed, const char *name)
{
    if (!fixed.length)
        return false;
    const char *whole = fixed.bytes + 1;
    size_t length = strlen(whole);
    return strncmp(name, whole, length) == 0 && (!name[length] || name[length] == '/');
}

/* A nested hold may have members from before and after a change of their pool's `vars`. So a
 * member's are those that stand before it in the record. */
static bool add_as_kept(struct recording *recording, const struct claim *share)
{
    const struct kept_entry *member = find_kept(&recording->kept, share, ENTRY_MEMBER);
    const struct kept_entry *kept = member ?: find_kept(&recording->kept, share, ENTRY_FIXED);
    bool has_fixed = kept && is_fixed_for(kept->fixed, share->resource->name);
    if (has_fixed && kept->fixed.bytes != recording->last_fixed)
        buffer_add(recording->out, kept->fixed.bytes, kept->fixed.length);
    recording->last_fixed = has_fixed ? kept->fixed.bytes : NULL;
    if (member)
        buffer_add(recording->out, member->bytes.bytes, member->bytes.length);
    return kept != NULL;
}

static void add_as_defined(struct recording *recording, const struct resource *resource)
{
    const struct definition *definition = resource_definition(resource);
    if (!definition)
        return;
    if (definition->vars.count && definition != recording->last_fixed)
        add_entry(recording->out, ENTRY_FIXED, definition->name, (struct variable){0},
                  definition->vars);
    recording->last_fixed = definition;
    if (!pool_of(resource))
        return;
    const struct member_definition *listed = &definition->members[resource->state->index];
    add_entry(recording->out, ENTRY_MEMBER, resource->name,
              (struct variable){definition->env, listed->name}, listed->env);
}

void request_record_variables(const struct request *hold, struct buffer *out)
{
    struct recording recording = {.out = out};
    if (!hold->token)
        return;
    index_kept(hold, &recording.kept);
    EACH_SHARE (share, hold)
        if (!recording.kept.length || !add_as_kept(&recording, share))
            add_as_defined(&recording, origin_of(share->resource));
    out->failed |= recording.kept.failed;
    buffer_free(&recording.kept);
}

/* ---- Joining the values of each variable ---- */

struct setting {
    struct variable variable;
    bool is_fixed;
};

/* The names lie in one record, so their addresses give the order of the shares. */
static int by_name_then_place(const void *left, const void *right)
{
    const struct setting *a = left, *b = right;
    return strcmp(a->variable.name, b->variable.name)
               ?: (a->variable.name > b->variable.name) - (a->variable.name < b->variable.name);
}

/* A fixed value stands once, however many shares bring it. */
static bool is_repeated(const struct setting *first, const struct setting *setting)
{
    for (const struct setting *at = first; setting->is_fixed && at < setting; at++)
        if (at->is_fixed && strcmp(at->variable.value, setting->variable.value) == 0)
            return true;
    return false;
}

static size_t join(struct setting *settings, size_t count, struct buffer *out)
{
    size_t name_count = 0;
    qsort(settings, count, sizeof *settings, by_name_then_place);
    for (size_t i = 0; i < count; name_count++) {
        const char *name = settings[i].variable.name;
        add_string(out, name);
        for (size_t first = i; i < count && strcmp(settings[i].variable.name, name) == 0; i++)
            if (!is_repeated(&settings[first], &settings[i]))
                buffer_printf(out, "%s%s", i > first ? "," : "", settings[i].variable.value);
        add_string(out, "");
    }
    return name_count;
}

size_t request_env(const struct request *request, struct buffer *out)
{
    struct buffer record = {0}, settings = {0};
    request_record_variables(request, &record);
    for (size_t offset = 0; offset < record.length && !record.failed;) {
        const char *entry = record.bytes + offset, *name = after(entry);
        for (; *name; name = after(after(name)))
            buffer_add(&settings, &(struct setting){{name, after(name)}, *entry == ENTRY_FIXED},
                       sizeof(struct setting));
        offset = (size_t)(name + 1 - record.bytes);
    }
    out->failed |= record.failed || settings.failed;
    size_t count = settings.length / sizeof(struct setting);
    size_t name_count = count ? join((struct setting *)settings.bytes, count, out) : 0;
    buffer_free(&settings);
    buffer_free(&record);
    return name_count;
}
