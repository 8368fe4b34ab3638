/* allot why */
#include "cli/why.h"

#include "base/text.h"
#include "cli/output.h"

#include <string.h>

bool why_print(struct call *call, const char *subject)
{
    char *lines = NULL, *rest;
    if (!call_check(call, allot_why(call->client, subject, &lines)))
        return false;
    struct buffer out = {0};
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        text_add_plain(&out, line);
        buffer_add_text(&out, "\n");
    }
    allot_free(lines);
    return output_write(&out, &call->failure);
}

static bool why(struct call *call)
{
    return call_parse(call, NULL, 0, NULL) && call_connect(call, NULL) &&
           why_print(call, call->operands.words[0]);
}

const struct command why_command = {
    .name = "why",
    .run = why,
    .usage = "NAME|ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "say who holds a resource, or what a waiter waits for",
    .details = "For a resource: who holds it, what is drained, and who waits, in order.\n"
               "For a waiter: the one resource in its way, who has that, and who is ahead.\n"
               "For a hold: what it has, and who waits for that.\n",
    .examples = "  allot why gpu\n"
                "  allot why k7q2-1843\n",
};
