// Fetches the channel from the recorder, once for each program.
//
// The recorder has an abstract socket, which any user can reach, and which anyone can take over once it has gone. So
// the variable has two secrets after the socket's name: a password that is sent, and a proof that must come back.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "channel.h"

enum { NAME_SIZE = 28, PATIENCE_IN_SECONDS = 2, INTERRUPTED = -4 };

struct invitation {
    char name[NAME_SIZE];
    char password[SECRET_SIZE];
    char proof[SECRET_SIZE];
};

// The ids and the time let the recorder refuse a process in a namespace where they differ from its own.
struct request {
    char password[SECRET_SIZE];
    uint64_t pid;
    uint64_t time;
};

static const struct invitation *find_invitation(char **environment) {
    for (; *environment; environment++) {
        const char *value = after_prefix(*environment, "OXPERF_HEAP=");
        if (!value) continue;
        size_t length = 0;
        while (value[length]) length++;
        return length == sizeof(struct invitation) ? (const struct invitation *)value : NULL;
    }
    return NULL;
}

static bool send_request(long socket, const struct invitation *invitation) {
    struct {
        sa_family_t family;
        char zero;
        char name[NAME_SIZE];
    } address = {.family = AF_UNIX};
    for (int index = 0; index < NAME_SIZE; index++) address.name[index] = invitation->name[index];
    struct request request = {.pid = SYSTEM_CALL(getpid, 0), .time = now()};
    for (int index = 0; index < SECRET_SIZE; index++) request.password[index] = invitation->password[index];

    struct timeval patience = {.tv_sec = PATIENCE_IN_SECONDS};
    SYSTEM_CALL(setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, (word)&patience, sizeof patience);
    SYSTEM_CALL(setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, (word)&patience, sizeof patience);
    // Binding to no name has the kernel choose one, to which the answer can go.
    return SYSTEM_CALL(bind, socket, (word)&address, sizeof address.family) == 0 &&
           SYSTEM_CALL(connect, socket, (word)&address, sizeof address.family + 1 + NAME_SIZE) == 0 &&
           SYSTEM_CALL(sendto, socket, (word)&request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

// Negative if the answer has none.
static long receive_descriptor(long socket) {
    char byte;
    struct iovec text = {.iov_base = &byte, .iov_len = 1};
    union {
        struct cmsghdr header;
        int words[CMSG_SPACE(sizeof(int)) / sizeof(int)];
    } control = {.words = {0}};
    struct msghdr answer = {.msg_iov = &text, .msg_iovlen = 1, .msg_control = &control};
    answer.msg_controllen = sizeof control;
    long received;
    do {
        received = SYSTEM_CALL(recvmsg, socket, (word)&answer, MSG_CMSG_CLOEXEC);
    } while (received == INTERRUPTED);
    return received == 1 && control.header.cmsg_type == SCM_RIGHTS ? control.words[CMSG_LEN(0) / sizeof(int)] : -1;
}

// It is read before anything is mapped, since a stranger's file could be too short, and so end the program.
static bool has_proof(long file, const struct invitation *invitation) {
    char proof[SECRET_SIZE] = {0};
    SYSTEM_CALL(pread64, file, (word)proof, sizeof proof, offsetof(struct channel, proof));
    for (int index = 0; index < SECRET_SIZE; index++) {
        if (proof[index] != invitation->proof[index]) return false;
    }
    return true;
}

struct channel *connect_to_recorder(char **environment) {
    const struct invitation *invitation = find_invitation(environment);
    if (!invitation) return NULL;
    long socket = SYSTEM_CALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
    if (socket < 0) return NULL;
    long file = send_request(socket, invitation) ? receive_descriptor(socket) : -1;
    SYSTEM_CALL(close, socket);
    if (file < 0) return NULL;

    long memory = -1;
    if (has_proof(file, invitation)) {
        memory = SYSTEM_CALL(mmap, 0, sizeof(struct channel), PROT_READ | PROT_WRITE, MAP_SHARED, file);
    }
    SYSTEM_CALL(close, file);
    if (memory < 0) return NULL;
    SYSTEM_CALL(madvise, memory, sizeof(struct channel), MADV_DONTDUMP);
    return (struct channel *)memory;
}
