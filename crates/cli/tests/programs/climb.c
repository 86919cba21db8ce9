// Takes page faults on so many deep stacks that a saved page cannot hold them all. `f12_5` is a part of `f12_51`.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char *next_page;

static void fault(int count) {
    for (; count > 0; count--, next_page += getpagesize()) *next_page = 1;
}

static void f12_5(void) { fault(20); }
static void f12_51(void) { fault(60); }
static void tip(void) { fault(1); }

static void right(int depth);
static void left(int depth) { depth == 0 ? tip() : rand() % 2 ? left(depth - 1) : right(depth - 1); }
static void right(int depth) { depth == 0 ? tip() : rand() % 2 ? left(depth - 1) : right(depth - 1); }

static void trunk(int depth) {
    if (depth > 0) trunk(depth - 1);
    else for (int turn = 0; turn < 6000; turn++) left(70);
}

int main(void) {
    size_t size = 7000L * getpagesize();
    next_page = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (next_page == MAP_FAILED) return 1;
    madvise(next_page, size, MADV_NOHUGEPAGE);
    f12_5();
    f12_51();
    trunk(45);
    return 0;
}
