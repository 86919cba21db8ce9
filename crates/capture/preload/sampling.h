// Picks blocks by their bytes, and remembers which it has picked. What is here runs for every block.

#pragma once

#include "system.h"

#pragma GCC visibility push(hidden)

struct sampler {
    // It changes with every block, which tells a wrapper that one further in has counted its block.
    uint64_t passed;
    uint64_t next_pick;
    // A block of this size or more is always picked, which makes the figures of large ones exact.
    uint64_t certain_size;
    // 0 before the thread's first block.
    uint64_t random;
};

extern _Thread_local struct sampler sampler;

// Counts a block that holds no picked byte, and says whether this is one. See `format::heap::SamplingInterval`.
INLINED bool passes_by(size_t size) {
    if (!LIKELY(size < sampler.next_pick - sampler.passed && size < sampler.certain_size)) return false;
    sampler.passed += size + 1;
    return true;
}

// For a block that has not passed by.
void sample_block(word block, size_t size);

// As for blocks, but on its own, since an allocator may map memory while one is being counted.
bool picks_mapping(size_t size);

enum { BUCKET_BITS = 16 };

// A bit for each address that a bucket holds, and one that says that it has had more than it can hold.
extern _Atomic uint8_t bucket_states[1 << BUCKET_BITS];

INLINED size_t bucket_of(word block) {
    return block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS);
}

INLINED bool may_be_picked(word block) {
    return atomic_load_explicit(&bucket_states[bucket_of(block)], memory_order_relaxed) != 0;
}

void remember(word block);

// Says whether the recorder has to hear that the block goes.
bool forget(word block);

#pragma GCC visibility pop
