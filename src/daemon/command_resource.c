/* The commands that define and drain. */
#include "daemon/commands.h"

#include "base/memory.h"
#include "daemon/document.h"

bool command_define(struct call *call)
{
    const char *document;
    bool prunes;
    struct definitions definitions;
    if (!call_text(call, "the JSON", &document) || !call_flag(call, "PRUNE", &prunes) ||
        !document_parse(document, &definitions, call->failure))
        return false;
    struct definition_change change = definitions_change(&definitions, prunes);
    bool is_submitted = call_submit(
        call, &(struct change){CHANGE_DEFINE, .definitions = &change, .document = document},
        answer_ok);
    definitions_free(&definitions);
    return is_submitted;
}

bool command_undefine(struct call *call)
{
    if (!call->words.left)
        return fail(call->failure, FAILURE_INVALID, "a name is missing; usage: %s", call->usage);
    const char **names;
    struct definition_change change = {0};
    bool is_taken = call_names(call, &names, &change.undefine_count);
    change.undefine = names;
    bool is_submitted =
        is_taken &&
        call_submit(call, &(struct change){CHANGE_DEFINE, .definitions = &change}, answer_ok);
    free(names);
    return is_submitted;
}

static void collect_definition(void *definitions, const struct resource *resource)
{
    buffer_add(definitions, resource_view(resource).definition, sizeof(struct definition));
}

static char *export_definitions(const struct arbiter *arbiter)
{
    struct buffer all = {0};
    arbiter_visit_defined(arbiter, collect_definition, &all);
    json_t *document = NULL;
    if (!all.failed)
        document = definitions_to_json((const struct definition *)all.bytes,
                                       all.length / sizeof(struct definition),
                                       arbiter_view(arbiter).strict ? STRICT_ON : STRICT_OFF);
    char *text = json_dumps(document, JSON_COMPACT);
    json_decref(document);
    buffer_free(&all);
    return text;
}

bool command_export(struct call *call)
{
    if (!call_end(call))
        return false;
    char *text = export_definitions(call->server->arbiter);
    if (!text)
        return fail_memory(call->failure);
    return call_reply_report(call, &(struct buffer){.bytes = text, .length = strlen(text)});
}

bool command_drain(struct call *call)
{
    struct change change = {.kind = CHANGE_DRAIN};
    bool has_reason;
    return call_text(call, "the name", &change.name) && call_flag(call, "REASON", &has_reason) &&
           (!has_reason || call_text(call, "the REASON", &change.reason)) &&
           call_submit(call, &change, answer_ok);
}

bool command_undrain(struct call *call)
{
    struct change change = {.kind = CHANGE_UNDRAIN};
    return call_text(call, "the name", &change.name) && call_submit(call, &change, answer_ok);
}
