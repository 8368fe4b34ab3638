/* What agents do: join, ask, report and leave. turns.c acts on it. */
#include <math.h>

#include "base/memory.h"
#include "core/overbook/model.h"

static bool make_room(struct turns *turns)
{
    if (turns->agent_count < turns->agent_capacity)
        return true;
    size_t capacity = LARGER(8, turns->agent_capacity * 2);
    struct agent **agents = memory_resize(turns->agents, capacity * sizeof agents[0]);
    if (!agents)
        return false;
    turns->agents = agents;
    turns->agent_capacity = capacity;
    return true;
}

/* Time away earns nothing, or a newcomer could shut the others out while it caught up. */
static void arrive(const struct turns *turns, struct agent *agent)
{
    agent->is_absent = false;
    agent->served_turn = turns->turn.number;
    agent->good_steps = fmax(agent->good_steps, turns->mean_good_steps);
}

struct agent *turns_join(struct turns *turns, void *owner)
{
    struct agent *agent = make_room(turns) ? memory_allocate(sizeof *agent) : NULL;
    if (!agent)
        return NULL;
    *agent =
        (struct agent){.owner = owner, .index = turns->agent_count, .seniority = turns->joined++};
    turns->agents[turns->agent_count++] = agent;
    arrive(turns, agent);
    return agent;
}

void turns_presume_working(struct turns *turns, struct agent *agent)
{
    agent->is_presumed_working = true;
    turns->presumed_working++;
    turns->presumed_until_us = NOT_YET_KNOWN;
}

static void end_presumption(struct turns *turns, struct agent *agent)
{
    turns->presumed_working -= agent->is_presumed_working;
    agent->is_presumed_working = false;
}

void turns_withdraw(struct turns *turns, struct agent *agent)
{
    agent->is_waiting = false;
    agent->wants_next = false;
    if (agent->state == AGENT_PAUSED) {
        list_remove(&turns->paused, &agent->link);
        agent->state = AGENT_IDLE;
    } else {
        list_remove(&turns->to_tell, &agent->link);
    }
}

void turns_leave(struct turns *turns, struct agent *agent)
{
    turns_withdraw(turns, agent);
    end_presumption(turns, agent);
    if (agent->state == AGENT_ADMITTED) {
        turns->turn.admitted--;
        turns->turn.unreported--;
    } else if (agent->state == AGENT_WORKING) {
        turns->turn.used++;
        turns->turn.unreported--;
    } else if (agent->state == AGENT_LATE) {
        turns->late--;
    }
    struct agent *last = turns->agents[--turns->agent_count];
    last->index = agent->index;
    turns->agents[last->index] = last;
    free(agent);
}

static void answer_now(struct turns *turns, struct agent *agent)
{
    agent->is_waiting = true;
    if (!list_is_linked(&agent->link))
        list_append(&turns->to_tell, &agent->link);
}

void turns_ask(struct turns *turns, struct agent *agent)
{
    end_presumption(turns, agent);
    agent->has_unheard_verdict = false;
    switch (agent->state) {
    case AGENT_IDLE:
        turns_withdraw(turns, agent);
        if (agent->is_absent)
            arrive(turns, agent);
        agent->state = AGENT_PAUSED;
        agent->is_waiting = true;
        list_append(&turns->paused, &agent->link);
        break;
    case AGENT_ADMITTED:
        agent->state = AGENT_WORKING;
        answer_now(turns, agent);
        break;
    case AGENT_WORKING:
    case AGENT_LATE:
        answer_now(turns, agent);
        break;
    case AGENT_REPORTED:
        agent->is_waiting = false;
        agent->wants_next = true;
        break;
    case AGENT_PAUSED:
        break;
    }
}

/* Nobody can vouch for a step from before a restart. */
static void report_presumed(struct turns *turns, struct agent *agent)
{
    end_presumption(turns, agent);
    agent->was_good = false;
    answer_now(turns, agent);
}

static void report_late(struct turns *turns, struct agent *agent, bool used)
{
    turns->late--;
    if (turns->turn.is_open && !used)
        turns->turn.carried--;
    agent->state = AGENT_IDLE;
    learn_from_step(turns, agent, used);
    answer_now(turns, agent);
}

bool turns_report(struct turns *turns, struct agent *agent, bool used)
{
    if (agent->is_presumed_working) {
        report_presumed(turns, agent);
    } else if (agent->has_unheard_verdict) {
        answer_now(turns, agent);
    } else if (agent->state == AGENT_LATE) {
        report_late(turns, agent, used);
    } else if (agent->state == AGENT_WORKING || agent->state == AGENT_REPORTED) {
        if (agent->state == AGENT_WORKING) {
            turns->turn.used += used;
            turns->turn.unreported--;
            learn_from_step(turns, agent, used);
        }
        turns_withdraw(turns, agent);
        agent->state = AGENT_REPORTED;
        agent->is_waiting = true;
    } else {
        return false;
    }
    return true;
}

enum agent_state agent_state(const struct agent *agent)
{
    return agent->state;
}

bool agent_is_waiting(const struct agent *agent)
{
    return agent->is_waiting || agent->wants_next;
}

const char *agent_state_name(enum agent_state state)
{
    static const char *const names[] = {
        [AGENT_IDLE] = "idle",       [AGENT_PAUSED] = "paused",     [AGENT_ADMITTED] = "admitted",
        [AGENT_WORKING] = "working", [AGENT_REPORTED] = "reported", [AGENT_LATE] = "late",
    };
    return names[state];
}
