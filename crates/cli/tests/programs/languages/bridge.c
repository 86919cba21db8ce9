// C between two parts of another language's program.

__attribute__((noinline)) void spin_in_c(void) {
    for (volatile long turn = 0; turn < 100000000; turn = turn + 1) {
    }
}

void bridge(void (*callback)(void)) {
    callback();
    spin_in_c();
    __asm__ volatile("");
}
