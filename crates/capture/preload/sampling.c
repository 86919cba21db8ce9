#include "sampling.h"

#include "channel.h"
#include "start.h"

enum { BUCKET_SIZE = 7, OVERFLOWED = 1 << BUCKET_SIZE, FRACTION_BITS = 28 };

_Thread_local struct sampler sampler;
_Atomic uint8_t bucket_states[1 << BUCKET_BITS];

// Only the pages that are used take memory.
static _Atomic word buckets[1 << BUCKET_BITS][BUCKET_SIZE];

// SplitMix64.
static uint64_t next_random(void) {
    uint64_t bits = sampler.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

// Of `fraction` / 2^64, with FRACTION_BITS after the point. Floating point would raise the program's flags.
static uint64_t negated_log2(uint64_t fraction) {
    int zeros = __builtin_clzll(fraction);
    uint64_t from_1_to_2 = fraction << zeros >> 32, logarithm = 0;
    // Squaring a number doubles its logarithm, and so brings out the next bit.
    for (int bit = 0; bit < FRACTION_BITS; bit++) {
        from_1_to_2 = from_1_to_2 * from_1_to_2 >> 31;
        uint64_t has_reached_2 = from_1_to_2 >> 32;
        logarithm = logarithm << 1 | has_reached_2;
        from_1_to_2 >>= has_reached_2;
    }
    return ((uint64_t)(zeros + 1) << FRACTION_BITS) - logarithm;
}

// The bytes up to the next that is picked, which are distributed exponentially.
static uint64_t draw_distance(uint64_t interval) {
    if (interval <= 1) return 0;
    const uint64_t LN_2 = UINT64_C(0xb17217f7);
    return (unsigned __int128)negated_log2(next_random() | 1) * LN_2 * interval >> (FRACTION_BITS + 32);
}

static void seed(uint64_t interval) {
    sampler.random = now() ^ (uint64_t)identify_thread() << 40;
    sampler.random = next_random() | 1;
    sampler.certain_size = interval;
    sampler.next_pick = sampler.passed + draw_distance(interval);
}

void sample_block(word block, size_t size) {
    struct channel *shared = channel;
    if (!shared) {
        sampler.passed++;
        sampler.certain_size = has_started ? INT64_MAX : 0;
        sampler.next_pick = sampler.passed + sampler.certain_size;
        return;
    }
    if (sampler.random == 0) {
        seed(shared->interval);
        if (passes_by(size)) return;
    }
    sampler.passed++;
    sampler.next_pick = sampler.passed + draw_distance(shared->interval);
    if (!block) return;
    remember(block);
    send_with_stack(ALLOCATED, block, size);
}

bool picks_mapping(size_t size) {
    struct channel *shared = channel;
    if (!shared) return false;
    if (sampler.random == 0) seed(shared->interval);
    return size >= sampler.certain_size || draw_distance(shared->interval) <= size;
}

static _Atomic word next_fork;

__attribute__((constructor)) static void find_fork(void) {
    next_fork = find_next("fork", NULL);
}

// The children of one parent would otherwise all pick alike.
EXPORTED int fork(void) {
    if (!next_fork) find_fork();
    if (channel) identify_thread();
    int child = ((int (*)(void))next_fork)();
    struct channel *shared = channel;
    if (child == 0 && shared) seed(shared->interval);
    return child;
}

void remember(word block) {
    size_t bucket = bucket_of(block);
    uint8_t state = bucket_states[bucket];
    // A full bucket has the recorder hear of every block that falls into it, and that knows which it has seen.
    while (!(state & OVERFLOWED)) {
        int slot = __builtin_ctz(~state);
        if (atomic_compare_exchange_weak(&bucket_states[bucket], &state, state | 1 << slot)) {
            if (slot < BUCKET_SIZE) buckets[bucket][slot] = block;
            return;
        }
    }
}

bool forget(word block) {
    if (!block) return false;
    size_t bucket = bucket_of(block);
    uint8_t state = bucket_states[bucket];
    for (int slot = 0; slot < BUCKET_SIZE; slot++) {
        if (state & 1 << slot && buckets[bucket][slot] == block) {
            buckets[bucket][slot] = 0;
            bucket_states[bucket] &= ~(1 << slot);
            return true;
        }
    }
    return state & OVERFLOWED;
}
