/* The arbiter decides who holds what. Events and the time go in, and effects come out through the
 * observer before the call returns. It has no I/O, clock, threads or globals, and draws only from
 * its seed. A call that fails changes nothing, and only calls that can fail need memory.
 *
 * To look at what is there, see core/view.h. */
#pragma once

#include "core/definition.h"
#include "core/member_state.h"
#include "core/request_spec.h"

struct arbiter;
struct client;  /* one connection, or whatever else asks */
struct request; /* a waiter or a hold; a pointer to one is good until the next event */

/* ---- Effects ---- */

enum effect_kind {
    EFFECT_WAITING,  /* a request has to wait */
    EFFECT_GRANTED,  /* a request has become a hold */
    EFFECT_REFUSED,  /* a request ends without a grant; `failure` says why */
    EFFECT_WARNED,   /* a hold is wanted, or is about to end */
    EFFECT_SHRUNK,   /* a hold gave back a part, which `given_back` lists if memory allows */
    EFFECT_ENDED,    /* a hold is over */
    EFFECT_SESSION,  /* `resource` goes to another group than its last, for `request` */
    EFFECT_DRAINED,  /* `resource` is drained, by `request` if that failed */
    EFFECT_RETURNED, /* `resource` is no longer drained */
    EFFECT_TURN,     /* the `answer` to arbiter_turn() or arbiter_done(), or else a `failure` */
    EFFECT_DIRT,     /* the member `resource` now has this `dirt` */
    EFFECT_IDLE,     /* a hold is unused, and ends in `answer` microseconds if it stays so; or 0 */
};

enum cause {
    CAUSE_NONE,
    CAUSE_RELEASED,
    CAUSE_FAILED,       /* released, saying that the job failed */
    CAUSE_DISCONNECTED, /* its client left */
    CAUSE_EXPIRED,      /* its lease ran out */
    CAUSE_MAX,          /* the hold has reached its limit */
    CAUSE_REVOKED,
    CAUSE_WANTED,     /* the hold yields, and a waiter wants what it has */
    CAUSE_OUTRANKED,  /* a conflicting hold with a greater token was restored */
    CAUSE_TIMED_OUT,  /* its wait has passed */
    CAUSE_CANCELLED,  /* released or revoked while it waited */
    CAUSE_RESENT,     /* see arbiter_ask() */
    CAUSE_IMPOSSIBLE, /* under a new definition */
    CAUSE_DEADLOCK,
    CAUSE_ORPHANED, /* the hold that the request waited under has ended */
    CAUSE_UNUSED,   /* a resident has no more jobs to wait for */
};

struct effect {
    enum effect_kind kind;
    enum cause cause;
    const struct request *request;
    void *client_context; /* of the request's client; NULL once that has left */
    const struct failure *failure;
    const char *resource, *reason;
    union {
        uint64_t answer;
        const char *given_back; /* names, each with its NUL, and then a NUL; or NULL */
    };
    enum drained_by drained_by;
    enum dirt dirt;
};

/* An observer may use core/view.h, but must put off any event until the arbiter has returned. */
typedef void arbiter_observer(void *context, const struct effect *effect);

/* For whoever accounts for use. The hold has changed with no effect to say so: it was restored, or
 * it has ended and keeps the shares that nested holds still use, which in the end are none. The
 * rules are those of an observer. */
typedef void arbiter_accountant(void *context, const struct request *hold);

/* ---- The arbiter, its numbers and its time ---- */

struct arbiter_options {
    uint64_t seed;
    arbiter_observer *observe;
    arbiter_accountant *account; /* or NULL */
    /* Whether a pause holds back claims on this resource, or on the members of this pool. NULL
     * holds back all. A new request with no such claim, and no rival waiter, is answered at once.
     */
    bool (*is_withheld)(void *context, const char *name);
    void *context;
    uint64_t most_holds, most_waiters; /* for each user; 0: no cap */
    uint64_t slice_work; /* see arbiter_catch_up(); 0: every call does all that it causes */
};

enum {
    USUAL_SLICE_WORK = 200000 /* a unit of work is about 10 ns */
};

struct arbiter *arbiter_create(const struct arbiter_options *options);

/* Frees everything, clients too, with no effects. */
void arbiter_destroy(struct arbiter *arbiter);

/* Ids and tokens are drawn from one rising sequence. This allows `first` to `last`, in place of
 * what was left; `first` may lie behind the sequence, which never goes back. Until the first call
 * there are none. When they run short, requests fail as FAILURE_STORE. */
void arbiter_supply(struct arbiter *arbiter, uint64_t first, uint64_t last);
uint64_t arbiter_next_number(const struct arbiter *arbiter);

/* Sets the time of the events that follow, and does what was due by then. It is cheap. */
void arbiter_advance(struct arbiter *arbiter, int64_t now_us);

/* When arbiter_advance() next has something to do, or FOREVER. */
int64_t arbiter_deadline_us(const struct arbiter *arbiter);

/* With `slice_work`, a call stops once it has done that much, and leaves the arbiter behind: its
 * deadline is now, and each arbiter_catch_up() does one more slice. Other events may come between.
 * They see a state in which a waiter may fit, and a hold may outlast its lease or its client. A new
 * request waits behind any waiters for its resources, and no wait passes before those have had
 * their turn. A small queue that is not connected to the long work is served at once. */
bool arbiter_is_behind(const struct arbiter *arbiter);
void arbiter_catch_up(struct arbiter *arbiter);

/* The grace period: nothing is granted before `until_us`, and no wait passes. FOREVER lasts
 * until the next call. */
void arbiter_pause(struct arbiter *arbiter, int64_t until_us);

/* ---- Clients ---- */

/* Any may be NULL or 0. Only `user`, and for local pools `host`, mean anything to the arbiter. */
struct identity {
    const char *user, *host, *command;
    int64_t pid;
};

struct client *arbiter_connect(struct arbiter *arbiter, const struct identity *identity,
                               void *context);

/* Replaces the host, command and pid. */
bool arbiter_identify(struct arbiter *arbiter, struct client *client,
                      const struct identity *identity, struct failure *failure);

struct identity arbiter_identity(const struct client *client);

/* Ends its waiters and forgets its context. Its holds stay until arbiter_disconnect(). */
void arbiter_forsake(struct arbiter *arbiter, struct client *client);

/* Ends its waiters, and its holds other than leases. */
void arbiter_disconnect(struct arbiter *arbiter, struct client *client);

/* ---- Requests ---- */

/* A digest is the same in every run, so it may be stored. It is never 0. */
uint64_t nonce_digest(const char *user, const char *nonce, size_t length);

/* Returns the request's id, or 0 if the request is invalid, impossible or over a limit. Otherwise
 * the outcome is one EFFECT_GRANTED or EFFECT_REFUSED, during this call or later.
 *
 * A spec whose nonce names a live request is a resend. The live request moves to `client` and gets
 * this `ttl_us`; the call fails if the two ask for different things (see core/events/resend.h). A
 * hold is renewed, and reported as EFFECT_GRANTED with CAUSE_RESENT. A waiter keeps its place, and
 * its former client gets EFFECT_REFUSED with CAUSE_RESENT. */
uint64_t arbiter_ask(struct arbiter *arbiter, struct client *client,
                     const struct request_spec *spec, struct failure *failure);

/* Everything below that takes an id fails as FAILURE_NO_HOLD if that request has ended. Who may
 * do what is for the caller to check. */

/* Ends a hold or cancels a waiter. `cause` is CAUSE_RELEASED or CAUSE_FAILED. */
bool arbiter_release(struct arbiter *arbiter, uint64_t id, enum cause cause,
                     struct failure *failure);

/* A job has failed under the hold, which goes on. Its members are dirty as if it had failed. */
bool arbiter_fail_step(struct arbiter *arbiter, uint64_t id, struct failure *failure);

/* Gives back the named locks, counters, members or pools. A hold with nothing left ends. */
bool arbiter_release_part(struct arbiter *arbiter, uint64_t id, const char *const *names,
                          size_t name_count, struct failure *failure);

/* Runs a lease for `ttl_us` from now (0: as long as last time), but not past its limit. The call
 * changes nothing for a hold with no lease, or for a revoked one, whose view shows the warning. */
bool arbiter_renew(struct arbiter *arbiter, uint64_t id, int64_t ttl_us, struct failure *failure);

/* Sends a hold's effects to `client` from now on. A hold with no lease also ends with that client.
 */
bool arbiter_attach(struct arbiter *arbiter, uint64_t id, struct client *client,
                    struct failure *failure);

/* As in a request, a priority above `top-priority` is lowered to it, and the view says so. The
 * second is for an admin, whom that does not bind. */
bool arbiter_set_priority(struct arbiter *arbiter, uint64_t id, double priority,
                          struct failure *failure);
bool arbiter_set_priority_as_admin(struct arbiter *arbiter, uint64_t id, double priority,
                                   struct failure *failure);

/* Recounts the backlog that a waiter has named, and does nothing to any other request. */
bool arbiter_set_backlog(struct arbiter *arbiter, uint64_t id, uint64_t count,
                         struct failure *failure);

/* Warns a hold and stops its renewals, or with `force` ends it. Cancels a waiter. The same goes for
 * every request that is nested under it. */
bool arbiter_revoke(struct arbiter *arbiter, uint64_t id, bool force, struct failure *failure);

/* A hold whose view says `must_set_up` has done so: the rest of its group may enter. The members of
 * a hold that `cleans` are no longer dirty. */
bool arbiter_ready(struct arbiter *arbiter, uint64_t id, struct failure *failure);

/* Drains a hold's locks and members as its failure would under `drain_on_fail`. The hold goes on.
 * `how` follows the holder's name in the reason, and may be NULL. */
bool arbiter_drain_held(struct arbiter *arbiter, uint64_t id, const char *how,
                        struct failure *failure);

/* A tender has seen none of the hold's members used for `idle_us`. Under the least `idle` of their
 * pools, the holder is first told, and then revoked. A lease outlasts that by a minute at most. */
bool arbiter_report_idle(struct arbiter *arbiter, uint64_t id, int64_t idle_us,
                         struct failure *failure);

/* ---- Turns, for a hold of an overbooked counter or one nested in such a hold ---- */

/* Both calls are answered by one EFFECT_TURN, during the call or later. The first gets the turn's
 * number once the hold is admitted. The second gets 1 once that turn has closed, or 0 if the turn
 * overflowed. */
bool arbiter_turn(struct arbiter *arbiter, uint64_t id, struct failure *failure);
bool arbiter_done(struct arbiter *arbiter, uint64_t id, bool used, struct failure *failure);

/* No answer comes until the call is repeated, and the hold keeps its place. This has no effects. */
void arbiter_stop_waiting(struct arbiter *arbiter, uint64_t id);

/* ---- Holds from an earlier run ---- */

struct past_hold {
    uint64_t id, token;
    int64_t held_us;       /* since the grant */
    int64_t left_us;       /* until the hold ends, unless it is renewed or (with no lease) attached;
                              FOREVER for a hold with no lease whose client is back */
    enum cause warned;     /* or CAUSE_NONE */
    const char *lineage;   /* from request_lineage(), or NULL */
    struct span variables; /* from request_record_variables(); if empty, as the definitions say */
    uint64_t descendant_token; /* as in its view, or 0 */
    int64_t max_us;            /* 0: as its definitions say now; none if over LONGEST_DURATION_US */
    bool must_set_up;
    bool is_stored; /* from the store, and so kept even if it no longer fits */
};

/* Puts a hold back, from the store or from its holder, with no effect of its own. The claims are
 * the hold's shares (see request_visit_shares()), and may number more than MOST_CLAIMS. A hold that
 * is already there with that token and user is attached to `client`.
 *
 * Of two holds that conflict, the greater token stays. The other fails as FAILURE_NO_HOLD, or ends
 * as CAUSE_OUTRANKED; but only a reclaimed hold ends for lack of units or seats. core/recovery.h
 * says whether a holder may reclaim at all. Pause the arbiter first, if at all: a nested hold with
 * no lineage then waits for its parent to come back. */
bool arbiter_restore(struct arbiter *arbiter, struct client *client,
                     const struct request_spec *spec, const struct past_hold *past,
                     struct failure *failure);

/* ---- Resources ---- */

enum strictness {
    STRICT_UNCHANGED,
    STRICT_OFF,
    STRICT_ON, /* a name that is not defined is an error */
};

struct definition_change {
    const struct definition *definitions;
    size_t definition_count;
    const char *const *undefine;
    size_t undefine_count;
    bool prune; /* undefine all that `definitions` does not name */
    enum strictness strict;
};

/* Makes the whole change or none of it. No hold ends, and waiters that become impossible are
 * refused. A definition that is already in force changes nothing. */
bool arbiter_define(struct arbiter *arbiter, const struct definition_change *change,
                    struct failure *failure);

/* What is drained is granted only for repair; its holds go on. `reason` may be NULL. Both calls
 * succeed without effect where `enum drained_by` says that the present drain stays. */
bool arbiter_drain(struct arbiter *arbiter, const char *name, enum drained_by by,
                   const char *reason, struct failure *failure);
bool arbiter_undrain(struct arbiter *arbiter, const char *name, enum drained_by by,
                     struct failure *failure);

/* A drain outlives definitions, so a restored drain may name a resource that is no longer defined.
 */
bool arbiter_restore_drain(struct arbiter *arbiter, const char *name, enum drained_by by,
                           const char *reason, struct failure *failure);

/* Puts back what the last EFFECT_DIRT said, after the holds. A member whose hold is not back is
 * dirty, since nobody knows how that hold has ended. After a crash, so is one that others may have
 * shared. */
bool arbiter_restore_dirt(struct arbiter *arbiter, const char *name, enum dirt dirt,
                          bool after_crash, struct failure *failure);
