// Variables of each kind, and functions that touch them. Tests build recordings of its addresses.
#include <stdlib.h>

struct {
    volatile long left, right;
} counters __attribute__((aligned(64))) = {1, 1};

// Most of this lies past the file's last page, in anonymous memory.
volatile char zeros[1 << 20] __attribute__((aligned(64)));

__attribute__((noinline)) void bump_left(void) { counters.left++; }
__attribute__((noinline)) void bump_right(void) { counters.right++; }

int main(void) {
    bump_left();
    bump_right();
    zeros[0x80010] = 1;
    *(volatile char *)calloc(1 << 20, 1) = 1;
    return 0;
}
