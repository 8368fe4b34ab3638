#include "cli/job/note.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool note_send(int link, struct note note)
{
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&note, sizeof note}, .msg_iovlen = 1};
    if (note.kind == NOTE_RUNNING && note.connection >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &note.connection, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(link, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 ||
           (errno != EPIPE && errno != ECONNRESET);
}

bool note_receive(int link, struct note *note)
{
    union control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){note, sizeof *note},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    if (recvmsg(link, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof *note)
        return false;
    note->connection = -1;
    if (CMSG_FIRSTHDR(&message))
        memcpy(&note->connection, CMSG_DATA(&control.header), sizeof(int));
    return true;
}
