// Copies the top of the calling thread's stack, and never touches memory that may not be there.

#pragma once

#include "system.h"

#pragma GCC visibility push(hidden)

struct snapshot {
    word start;
    // Whole pairs of words. Unless `is_readable`, there may be fewer.
    size_t size;
    bool is_readable;
};

void prepare_snapshots(void);

struct snapshot plan_snapshot(word stack_pointer, bool is_main_thread);

// Gives the number of bytes, which are whole words.
size_t take_snapshot(struct snapshot snapshot, uint32_t tid, void *out);

#pragma GCC visibility pop
