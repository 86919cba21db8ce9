#include <sys/auxv.h>
#include <sys/uio.h>

#include "channel.h"
#include "snapshot.h"

enum {
    // The kernel maps nothing else this near below the first stack.
    MAIN_STACK_SIZE = 8 << 20,
    // A thread's pointer is just above its stack, and no other stack is this near to it.
    SMALLEST_THREAD_STACK = 10 << 10,
    SMALLEST_PAGE = 4096,
};

typedef word pair __attribute__((vector_size(2 * sizeof(word)), aligned(sizeof(word)), may_alias));

static word end_of_main_stack;

void prepare_snapshots(void) {
    // The kernel puts these bytes right above the program's arguments.
    end_of_main_stack = getauxval(AT_RANDOM);
}

struct snapshot plan_snapshot(word stack_pointer, bool is_main_thread) {
    word depth = end_of_main_stack - stack_pointer;
    bool is_readable = depth <= MAIN_STACK_SIZE;
    if (!is_readable) {
        depth = thread_pointer() - stack_pointer;
        is_readable = !is_main_thread && depth <= SMALLEST_THREAD_STACK;
    }
    size_t size = depth < LARGEST_SNAPSHOT ? depth : LARGEST_SNAPSHOT;
    return (struct snapshot){.start = stack_pointer, .size = size & -sizeof(pair), .is_readable = is_readable};
}

size_t take_snapshot(struct snapshot snapshot, uint32_t tid, void *out) {
    if (!snapshot.is_readable) {
        // It may be a coroutine's, which ends anywhere. The kernel stops where memory does.
        struct iovec to = {.iov_base = out, .iov_len = snapshot.size};
        struct iovec from = {.iov_base = (void *)snapshot.start, .iov_len = snapshot.size};
        long copied = SYSTEM_CALL(process_vm_readv, tid, (word)&to, 1, (word)&from, 1);
        if (copied > 0) return copied & -sizeof(word);
        size_t rest_of_page = SMALLEST_PAGE - snapshot.start % SMALLEST_PAGE;
        if (snapshot.size > rest_of_page) snapshot.size = rest_of_page & -sizeof(pair);
    }
    const pair *from = (const pair *)snapshot.start;
    pair *to = out;
    for (size_t index = 0; index < snapshot.size / sizeof(pair); index++) to[index] = from[index];
    return snapshot.size;
}
