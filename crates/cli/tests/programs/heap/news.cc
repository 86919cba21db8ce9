// Each form of `new`, and an allocator's own functions where it has them. Each allocates twice, and frees once.
#include <cstdio>
#include <cstdlib>
#include <new>

#define FRAME extern "C" __attribute__((noinline))

extern "C" {
__attribute__((weak)) void *mallocx(size_t, int);
__attribute__((weak)) void sdallocx(void *, size_t, int);
__attribute__((weak)) void *tc_malloc(size_t);
__attribute__((weak)) void tc_free(void *);
__attribute__((weak)) void *mi_malloc(size_t);
__attribute__((weak)) void mi_free(void *);
}

template <class T> static T *used(T *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

struct Plain {
    char bytes[2001];
};

struct alignas(512) Aligned {
    char bytes[2048];
};

FRAME void by_new() {
    delete used(new Plain);
    used(new Plain);
}

FRAME void by_new_array() {
    delete[] used(new char[2002]);
    used(new char[2002]);
}

FRAME void by_new_nothrow() {
    delete[] used(new (std::nothrow) char[2003]);
    used(new (std::nothrow) char[2003]);
}

FRAME void by_new_aligned() {
    delete used(new Aligned);
    used(new Aligned);
}

FRAME void by_own_functions() {
    if (mallocx) sdallocx(used(mallocx(2005, 0)), 2005, 0), used(mallocx(2005, 0));
    if (tc_malloc) tc_free(used(tc_malloc(2005))), used(tc_malloc(2005));
    if (mi_malloc) mi_free(used(mi_malloc(2005))), used(mi_malloc(2005));
}

int main(int count, char **) {
    // mimalloc ends the program instead, unless it was compiled as C++.
    if (!mi_malloc) {
        try {
            used(new char[static_cast<size_t>(count) << 60]);
        } catch (const std::bad_alloc &) {
            std::puts("caught");
        }
    }
    by_new();
    by_new_array();
    by_new_nothrow();
    by_new_aligned();
    by_own_functions();
}
