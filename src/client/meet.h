/* allot_meet(), and its two backends. */
#pragma once

#include "client/client.h"
#include "core/meeting.h"
#include "wire/resp.h"

/* One call of allot_meet(). */
struct meeting {
    struct offer_spec spec;
    int64_t wait_us;
    bool is_over;
    size_t channel;
    struct buffer received;
    struct failure *failure; /* once it is over, it has a kind unless a partner came */
};

/* They return once the meeting is over. */
void embedded_meet(allot_client *client, struct meeting *meeting);
void remote_meet(allot_client *client, struct meeting *meeting);

/* Takes the daemon's reply to MEET, or what its push says. */
void meeting_hear(struct meeting *meeting, struct resp_value outcome, struct resp_reader *rest);
