// The memory that all recorded processes share with the recorder. `src/heap/layout.rs` is the other side.
//
// A thread takes any lane that is free, writes one message and lets go. So none waits for another, and one that is
// killed meanwhile leaves nothing half written.

#pragma once

#include "system.h"

#pragma GCC visibility push(hidden)

enum {
    LANE_COUNT = 16,
    LANE_SIZE = 256 << 10,
    // A message that starts near the end of a lane runs on into this much, rather than wrapping around.
    LARGEST_MESSAGE = 64 << 10,
    LARGEST_SNAPSHOT = 63 << 10,
    SECRET_SIZE = 16,
    MOST_CPUS = 256,
};

// A thread that runs an interpreter stands still while its frames are read.
enum question { QUESTION_NONE, QUESTION_TO_ANY, QUESTION_TO_NEIGHBOUR, QUESTION_ANSWERED, QUESTION_NO_INTERPRETER };

struct lane {
    // The thread that is writing, or 0.
    _Alignas(64) _Atomic uint32_t owner;
    // About the message at `written`, which is not published yet.
    _Atomic uint32_t question;
    _Atomic uint64_t written;
    // Where the thread that asks is running.
    _Atomic uint32_t cpu;
    _Alignas(64) _Atomic uint64_t taken;
};

struct channel {
    char proof[SECRET_SIZE];
    uint64_t interval;
    uint64_t event_id;
    // A robust futex: the id of one of the recorder's threads, which the kernel clears when that ends in any way.
    _Atomic uint32_t recorder;
    _Atomic uint32_t has_given_up;
    // How often the lanes have been emptied.
    _Atomic uint32_t drains;
    // Changes whenever some process may have loaded an interpreter. 0 if none is ever read.
    _Atomic uint32_t interpreter_epoch;
    _Alignas(64) _Atomic uint64_t last_time;
    _Alignas(64) _Atomic uint32_t doorbell;
    struct lane lanes[LANE_COUNT];
    // Of the readers that wait on one CPU each, or 0. Handing a CPU over is cheaper than waking another.
    _Atomic uint32_t neighbours_doorbells[MOST_CPUS];
    _Alignas(4096) char messages[LANE_COUNT][LANE_SIZE + LARGEST_MESSAGE];
};

_Static_assert(offsetof(struct channel, lanes) == 192 && offsetof(struct channel, messages) == 4096, "see layout.rs");

// `format::heap::Message` says what each means.
enum kind {
    CONNECTED,
    ALLOCATED,
    FREED,
    MOVING,
    MOVED,
    NOT_MOVED,
    MAPPED,
    RESERVED,
    UNMAPPED,
    OPENED,
    CLOSED,
    REMAPPING,
    REMAPPED,
};

// NULL until this process has reached the recorder, and again once that has gone.
extern struct channel *_Atomic channel;

// Asks the recorder that the environment names for its channel. NULL if there is none.
struct channel *connect_to_recorder(char **environment);

// Prepares for messages. Says whether the kernel allows them.
bool prepare_messages(void);

// In nanoseconds of the monotonic clock.
uint64_t now(void);

// Has the calling thread learn its ids, which a later `vfork` would confuse. Gives its own.
uint32_t identify_thread(void);

void send_message(enum kind kind, word address, word length);
void send_with_stack(enum kind kind, word address, word length);

#pragma GCC visibility pop
