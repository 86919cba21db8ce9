// Reaches the recorder at the library's first call. That can be before its constructor, and before the C library's.

#pragma once

#include "objects.h"

#pragma GCC visibility push(hidden)

// Whether it has reached the recorder, or never will.
extern _Atomic bool has_started;

// An allocator other than the C library's, or else all zeros. It is known once the library has started.
extern struct object other_allocator;

// Does nothing while the environment is not set up, nor while another thread is at it.
void start(void);

#pragma GCC visibility pop
