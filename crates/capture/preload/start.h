// Gets the library ready, at its first call. That can be before its constructor, and before the C library's.

#pragma once

#include "objects.h"

#pragma GCC visibility push(hidden)

// Whether it has reached the recorder, or never will.
extern _Atomic bool has_started;

// An allocator other than the C library's, or else all zeros.
extern struct object other_allocator;

// After this, each wrapper has the function that it wraps.
void start(void);

INLINED void ensure_started(void) {
    if (!LIKELY(has_started)) start();
}

// The parts of it that are beside the wrappers.
void find_allocating_functions(void);
void find_mapping_functions(void);
void wrap_other_allocator(void);

#pragma GCC visibility pop
