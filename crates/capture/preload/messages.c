// Writes messages into the channel. Each is a sample as the kernel would write it, so that it is ordered and unwound
// like any other.

#include <linux/futex.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "channel.h"
#include "objects.h"
#include "snapshot.h"

enum {
    NAP_IN_MICROSECONDS = 50 * 1000,
    // A recorder that lives but takes nothing for so long, as when it is stopped, is given up by all processes.
    MOST_MICROSECONDS_FOR_ROOM = 10 * 1000 * 1000,
    MOST_MICROSECONDS_FOR_ANSWER = 1000 * 1000,
};

struct message {
    struct perf_event_header header;
    uint64_t event_id;
    uint64_t ip;
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
    uint32_t raw_size;
    uint32_t kind;
    uint64_t address;
    uint64_t length;
    uint64_t registers_abi;
    // The registers, the size of the snapshot, and unless that is 0, the snapshot and its size again.
    uint64_t rest[];
};

struct channel *_Atomic channel;

// On a page that is zero in a forked child, however that was made.
static _Atomic uint32_t *known_pid;

static _Thread_local struct {
    uint32_t pid;
    uint32_t tid;
    uint32_t lane;
} sender;

static int (*vdso_clock)(clockid_t, struct timespec *);

// When this process last had no interpreter, and when the recorder last left a question without an answer.
static _Atomic uint32_t epoch_without_interpreter;
static _Atomic uint32_t drains_without_answer = -1;

bool prepare_messages(void) {
    vdso_clock = (int (*)(clockid_t, struct timespec *))find_anywhere(VDSO_CLOCK);
    prepare_snapshots();
    long page = SYSTEM_CALL(mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (page < 0 || SYSTEM_CALL(madvise, page, 1, MADV_WIPEONFORK) < 0) return false;
    known_pid = (_Atomic uint32_t *)page;
    *known_pid = SYSTEM_CALL(getpid, 0);
    return true;
}

uint64_t now(void) {
    struct timespec time = {0};
    if (!vdso_clock || vdso_clock(CLOCK_MONOTONIC, &time) != 0) {
        SYSTEM_CALL(clock_gettime, CLOCK_MONOTONIC, (word)&time);
    }
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

uint32_t identify_thread(void) {
    uint32_t pid = *known_pid;
    if (pid == 0) {
        // Its parent is in another namespace of pids, so its own would mean some other process to the recorder.
        if (SYSTEM_CALL(getppid, 0) == 0) channel = NULL;
        *known_pid = pid = SYSTEM_CALL(getpid, 0);
    }
    if (sender.pid != pid) {
        sender.lane = sender.tid = SYSTEM_CALL(gettid, 0);
        sender.pid = pid;
    }
    return sender.tid;
}

static bool is_listening(struct channel *shared) {
    bool listens = (shared->recorder & FUTEX_TID_MASK) != 0 && !shared->has_given_up;
    if (!listens) channel = NULL;
    return listens;
}

// Gives the microseconds that count against the recorder. A signal makes them fewer, and a stop of both no more.
static uint64_t nap_while(_Atomic uint32_t *futex, uint32_t value) {
    struct timespec nap = {.tv_nsec = NAP_IN_MICROSECONDS * 1000};
    uint64_t start = now();
    SYSTEM_CALL(futex, (word)futex, FUTEX_WAIT, value, (word)&nap);
    uint64_t microseconds = (now() - start) / 1000 + 1;
    return microseconds < NAP_IN_MICROSECONDS ? microseconds : NAP_IN_MICROSECONDS;
}

// A handler that jumps away while its thread has a lane would keep that for good. Faults cannot wait, and need not.
static uint64_t hold_signals(void) {
    uint64_t held = ~(UINT64_C(1) << (SIGSEGV - 1) | UINT64_C(1) << (SIGBUS - 1) | UINT64_C(1) << (SIGSYS - 1));
    uint64_t before = 0;
    SYSTEM_CALL(rt_sigprocmask, SIG_BLOCK, (word)&held, (word)&before, sizeof held);
    return before;
}

static void let_signals_in(uint64_t mask) {
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, (word)&mask, 0, sizeof mask);
}

static uint64_t taken_in_all(struct channel *shared) {
    uint64_t bytes = 0;
    for (int index = 0; index < LANE_COUNT; index++) bytes += shared->lanes[index].taken;
    return bytes;
}

static bool try_lane(struct lane *lane, size_t size) {
    uint32_t nobody = 0;
    if (lane->owner != nobody || !atomic_compare_exchange_strong(&lane->owner, &nobody, sender.tid)) return false;
    if (lane->written - lane->taken <= LANE_SIZE - size) return true;
    atomic_store_explicit(&lane->owner, nobody, memory_order_release);
    return false;
}

// NULL if the recorder has gone. A message is never dropped while that goes on, since a lost `free` would be a leak.
// With a lane, signals are held, and `signals` is the mask from before.
static struct lane *claim_lane(struct channel *shared, size_t size, uint64_t *signals) {
    for (uint64_t waited = 0; is_listening(shared);) {
        uint32_t drains = shared->drains;
        *signals = hold_signals();
        for (int tried = 0; tried < LANE_COUNT; tried++, sender.lane++) {
            struct lane *lane = &shared->lanes[sender.lane % LANE_COUNT];
            if (try_lane(lane, size)) return lane;
        }
        let_signals_in(*signals);
        uint64_t taken = taken_in_all(shared);
        waited += nap_while(&shared->drains, drains);
        if (taken_in_all(shared) != taken) waited = 0;
        if (waited >= MOST_MICROSECONDS_FOR_ROOM) shared->has_given_up = true;
    }
    return NULL;
}

// Later than that of every message before, even where the clock is coarse. That orders a `free` before the allocation
// which gets its address.
static uint64_t unique_time(struct channel *shared) {
    uint64_t clock = now(), last = shared->last_time, time;
    do {
        time = clock > last ? clock : last + 1;
    } while (!atomic_compare_exchange_weak(&shared->last_time, &last, time));
    return time;
}

// An interpreter's frames are on the heap, and are right only while the thread is here.
static void let_frames_be_read(struct channel *shared, struct lane *lane) {
    uint32_t epoch = shared->interpreter_epoch;
    if (epoch == epoch_without_interpreter || shared->drains == drains_without_answer) return;
    uint32_t cpu = MOST_CPUS;
    SYSTEM_CALL(getcpu, (word)&cpu);
    bool has_neighbour = cpu < MOST_CPUS && shared->neighbours_doorbells[cpu] != 0;
    _Atomic uint32_t *doorbell = has_neighbour ? &shared->neighbours_doorbells[cpu] : &shared->doorbell;
    uint32_t question = has_neighbour ? QUESTION_TO_NEIGHBOUR : QUESTION_TO_ANY;
    lane->cpu = cpu;
    lane->question = question;
    // A neighbour's is odd, and stays so.
    *doorbell += 2;
    SYSTEM_CALL(futex, (word)doorbell, FUTEX_WAKE, 1);
    uint64_t waited = 0;
    while (lane->question == question && waited < MOST_MICROSECONDS_FOR_ANSWER && is_listening(shared)) {
        waited += nap_while(&lane->question, question);
    }
    uint32_t answer = atomic_exchange(&lane->question, QUESTION_NONE);
    if (answer == QUESTION_NO_INTERPRETER) epoch_without_interpreter = epoch;
    if (answer == question) drains_without_answer = shared->drains;
}

// Gives the end of the message.
static uint64_t *add_stack(struct message *message, const word *registers, struct snapshot snapshot) {
    message->ip = registers[INSTRUCTION_POINTER];
    message->registers_abi = PERF_SAMPLE_REGS_ABI_64;
    for (int index = 0; index < REGISTER_COUNT; index++) message->rest[index] = registers[index];
    uint64_t *size = &message->rest[REGISTER_COUNT];
    size_t copied = take_snapshot(snapshot, sender.tid, size + 1);
    *size = copied;
    if (copied == 0) return size + 1;
    uint64_t *size_again = size + 1 + copied / sizeof *size;
    *size_again = copied;
    return size_again + 1;
}

// `registers` are NULL for a message without a stack.
NOT_INLINED static void send_any(enum kind kind, word address, word length, const word *registers) {
    if (!channel) return;
    identify_thread();
    struct channel *shared = channel;
    if (!shared) return;
    struct snapshot snapshot = {0};
    if (registers) snapshot = plan_snapshot(registers[STACK_POINTER], sender.tid == sender.pid);
    size_t most = sizeof(struct message) + (REGISTER_COUNT + 2) * sizeof(word) + snapshot.size;
    uint64_t signals = 0;
    struct lane *lane = claim_lane(shared, most, &signals);
    if (!lane) return;

    uint64_t written = lane->written;
    struct message *message = (struct message *)&shared->messages[lane - shared->lanes][written % LANE_SIZE];
    *message = (struct message){
        .header = {.type = PERF_RECORD_SAMPLE, .misc = PERF_RECORD_MISC_USER},
        .event_id = shared->event_id,
        .pid = sender.pid,
        .tid = sender.tid,
        .time = unique_time(shared),
        .raw_size = offsetof(struct message, registers_abi) - offsetof(struct message, kind),
        .kind = kind,
        .address = address,
        .length = length,
    };
    message->rest[0] = 0;
    uint64_t *end = registers ? add_stack(message, registers, snapshot) : &message->rest[1];
    size_t size = (char *)end - (char *)message;
    message->header.size = size;
    if (registers) let_frames_be_read(shared, lane);
    atomic_store_explicit(&lane->written, written + size, memory_order_release);
    atomic_store_explicit(&lane->owner, 0, memory_order_release);
    let_signals_in(signals);
}

void send_message(enum kind kind, word address, word length) {
    send_any(kind, address, length, NULL);
}

// The snapshot starts with this frame, which stays as the registers describe it until the message is sent.
NOT_INLINED void send_with_stack(enum kind kind, word address, word length) {
    word registers[REGISTER_COUNT] = {0};
    take_registers(registers);
    send_any(kind, address, length, registers);
}
