#include "sim/replay/replay.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "format/definitions.h"
#include "format/yaml_read.h"
#include "sim/replay/playback.h"
#include "sim/report.h"
#include "sim/samples.h"

struct replay {
    struct word_list paths, resource_files;
    struct trace_format format;
    int64_t setup_us;

    struct trace trace;
    const struct job **by_kind;
    struct outcome *outcomes;
    struct progress progress;
    struct report report;
};

static bool option_decimal_mark(const char *text, void *field, struct failure *failure)
{
    bool is_point = strcasecmp(text, "point") == 0;
    *(char *)field = is_point ? '.' : ',';
    return is_point || strcasecmp(text, "comma") == 0 ||
           fail(failure, FAILURE_INVALID, "\"%s\" is not point or comma", text);
}

#define TEMPLATE(field) offsetof(struct replay, format.templates[field])

static const struct option_row options[] = {
    {0, "resources", "FILE", option_list, offsetof(struct replay, resource_files),
     "definitions to play against; repeat it to compare several"},
    {0, "setup", "DURATION", option_duration, offsetof(struct replay, setup_us),
     "what a change of group takes (0)"},
    {0, "at", "TEXT", option_text, TEMPLATE(FIELD_AT), "when a row's request is made ({at})"},
    {0, "hold", "TEXT", option_text, TEMPLATE(FIELD_HOLD), "how long it is held ({hold})"},
    {0, "claims", "TEXT", option_text, TEMPLATE(FIELD_CLAIMS),
     "its claims, with spaces between ({claims})"},
    {0, "priority", "TEXT", option_text, TEMPLATE(FIELD_PRIORITY),
     "its priority ({priority} if there is one, or 0.5)"},
    {0, "by", "TEXT", option_text, TEMPLATE(FIELD_BY),
     "add a row of results for each value of this"},
    {0, "decimal", "MARK", option_decimal_mark, offsetof(struct replay, format.decimal_mark),
     "point or comma, for files with numbers like 1,234"},
};

static bool print_help(const struct command_line *line, struct failure *failure)
{
    struct buffer out = {0};
    buffer_add_text(&out, "usage: allot-sim replay TRACE.csv [--resources FILE]... [OPTIONS]\n\n"
                          "Says what a trace's waits would be under other definitions.\n"
                          "In TEXT, {COLUMN} stands for the row's cell, as in\n"
                          "  --at '{t_ms}ms' --hold '{tokens}*20ms' --claims 'gpu@{model}'\n\n");
    options_help(line, &out);
    return print_and_free(&out, failure);
}

/* ---- Results ---- */

static void add_row(struct replay *replay, const char *file, const char *kind,
                    const struct job *const *jobs, size_t count)
{
    struct samples waits = {0};
    double refused = 0, setups = 0, end_s = NAN;
    for (size_t i = 0; i < count; i++) {
        const struct outcome *outcome = &replay->outcomes[jobs[i] - replay->trace.jobs];
        refused += outcome->is_refused;
        if (outcome->is_refused)
            continue;
        samples_add(&waits, (double)outcome->wait_us / 1e6);
        setups += outcome->has_set_up;
        end_s = fmax(end_s, (double)outcome->end_us / 1e6);
    }
    struct summary summary = samples_summarize(&waits);
    struct report *report = &replay->report;
    report_begin_row(report);
    report_text(report, "resources", file);
    if (replay->format.templates[FIELD_BY])
        report_text(report, "by", kind);
    report_number(report, "requests", (double)count, 0);
    report_number(report, "refused", refused, 0);
    report_number(report, "mean_wait_s", summary.mean, 3);
    report_number(report, "median_wait_s", summary.median, 3);
    report_number(report, "p99_wait_s", summary.p99, 3);
    report_number(report, "longest_wait_s", summary.most, 3);
    report_number(report, "changes", setups, 0);
    report_number(report, "end_s", end_s, 3);
    report->failed |= waits.values.failed;
    samples_free(&waits);
}

static int compare_kinds(const void *left, const void *right, void *trace)
{
    return strcmp(job_kind(trace, *(const struct job *const *)left),
                  job_kind(trace, *(const struct job *const *)right));
}

static void add_rows(struct replay *replay, const char *file)
{
    const struct job *const *jobs = replay->by_kind;
    size_t count = replay->trace.job_count;
    add_row(replay, file, "(all)", jobs, count);
    for (size_t first = 0, end = 0; replay->format.templates[FIELD_BY] && first < count;
         first = end) {
        while (end < count && compare_kinds(&jobs[first], &jobs[end], &replay->trace) == 0)
            end++;
        add_row(replay, file, job_kind(&replay->trace, jobs[first]), jobs + first, end - first);
    }
}

/* ---- Playing ---- */

static void say_and_clear(struct buffer *line)
{
    struct buffer plain = {0};
    text_add_plain(&plain, buffer_text(line));
    fprintf(stderr, "allot-sim: %s\n", buffer_text(&plain));
    buffer_free(&plain);
    buffer_free(line);
}

/* A misspelt name would otherwise pass for a lock of its own, and shorten the waits. */
static void print_notes(const char *file, const struct playback_notes *notes)
{
    struct buffer line = {0};
    if (notes->undefined_count) {
        buffer_printf(&line, "%s: not defined, and so taken for locks:", file);
        for (size_t i = 0; i < notes->undefined_count; i++)
            buffer_printf(&line, " %s", notes->undefined[i]);
        buffer_add_text(&line, notes->undefined_count == MOST_UNDEFINED_NAMES ? " ..." : "");
        say_and_clear(&line);
    }
    if (notes->first_refusal.kind) {
        buffer_printf(&line, "%s refuses some requests, first %s", file, notes->first_refusal.text);
        say_and_clear(&line);
    }
}

static bool play(struct replay *replay, const char *file, const struct definitions *definitions,
                 struct failure *failure)
{
    struct definition_change change = definitions_change(definitions, false);
    struct playback_spec spec = {&replay->trace, &change, replay->setup_us, replay->report.seed,
                                 &replay->progress};
    struct playback_notes notes = {0};
    bool ok = playback_run(&spec, replay->outcomes, &notes, failure);
    progress_finish_part(&replay->progress);
    progress_erase(&replay->progress);
    if (!ok)
        return false;
    if (!replay->resource_files.count)
        notes.undefined_count = 0;
    print_notes(file, &notes);
    add_rows(replay, file);
    return true;
}

static bool play_file(struct replay *replay, const char *path, struct failure *failure)
{
    struct yaml_file file;
    if (!yaml_file_read(path, &file, failure))
        return false;
    struct definitions definitions;
    const json_t *culprit = NULL;
    bool ok = definitions_from_json(file.root, &definitions, &culprit, failure)
                  ? play(replay, path, &definitions, failure)
                  : yaml_file_blame(&file, culprit, failure);
    definitions_free(&definitions);
    yaml_file_free(&file);
    return ok;
}

static bool run(struct replay *replay, struct failure *failure)
{
    if (replay->paths.count != 1)
        return fail(failure, FAILURE_INVALID,
                    "replay takes one trace: allot-sim replay TRACE.csv --resources FILE");
    struct trace *trace = &replay->trace;
    if (!trace_read(replay->paths.words[0], &replay->format, trace, failure))
        return false;
    replay->outcomes = memory_allocate(trace->job_count * sizeof replay->outcomes[0]);
    replay->by_kind = memory_allocate(trace->job_count * sizeof replay->by_kind[0]);
    if (!replay->outcomes || !replay->by_kind)
        return fail_memory(failure);
    for (size_t i = 0; i < trace->job_count; i++)
        replay->by_kind[i] = &trace->jobs[i];
    qsort_r(replay->by_kind, trace->job_count, sizeof replay->by_kind[0], compare_kinds, trace);

    const struct word_list *files = &replay->resource_files;
    replay->progress = progress_start(LARGER(1, files->count));
    bool ok = files->count > 0 || play(replay, "(none)", &(struct definitions){0}, failure);
    for (size_t i = 0; ok && i < files->count; i++)
        ok = play_file(replay, files->words[i], failure);
    return ok && report_print(&replay->report, failure);
}

bool replay_main(char **words, struct failure *failure)
{
    struct replay replay = {0};
    struct option_table tables[] = {{options, COUNT_OF(options), &replay},
                                    report_options(&replay.report)};
    struct command_line line = {tables, COUNT_OF(tables), option_list, .operands = &replay.paths};
    bool ok = options_parse(&line, words, failure) &&
              (line.wants_help ? print_help(&line, failure) : run(&replay, failure));
    free(replay.paths.words);
    free(replay.resource_files.words);
    free(replay.outcomes);
    free(replay.by_kind);
    trace_free(&replay.trace);
    report_free(&replay.report);
    return ok;
}
