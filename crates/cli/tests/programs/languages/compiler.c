// A JIT compiler for x86-64, in each of the ways that its first argument can name.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { PAGE = 4096, ALL = PROT_READ | PROT_WRITE | PROT_EXEC, TURNS = 400000000 };

// Counts its argument down.
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
// Calls its argument from a frame of 40 bytes, and keeps no frame pointer.
static const unsigned char CALLER[] = {0x48, 0x83, 0xec, 40, 0xff, 0xd7, 0x48, 0x83, 0xc4, 40, 0xc3};
static const unsigned char CALLERS_TABLE[] = {
    20, 0, 0, 0, 0,  0, 0, 0, 1,    'z',  'R',  0,    1,  0x78, 16, 1, 0x1b, 0x0c, 7,    8,  0x90, 1,    0, 0,
    20, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, 11, 0,    0,  0, 0,    0x44, 0x0e, 48, 0x46, 0x0e, 8, 0,
};

static int dump, counts_ticks;

static void put(const void *bytes, size_t size) {
    if (write(dump, bytes, size) < 0) _exit(1);
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return counts_ticks ? __rdtsc() : time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void begin_dump(void) {
    char path[32];
    sprintf(path, "jit-%d.dump", getpid());
    dump = open(path, O_RDWR | O_CREAT, 0644);
    put((uint32_t[]){0x4a695444, 1, 40, 62, 0, getpid()}, 24);
    put((uint64_t[]){now(), counts_ticks}, 16);
    mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
}

static void begin_record(uint32_t kind, uint32_t size) {
    put((uint32_t[]){kind, 16 + size}, 8);
    put((uint64_t[]){now()}, 8);
}

static void name_in_dump(void *code, size_t size, const char *name) {
    begin_record(0, 40 + strlen(name) + 1 + size);
    put((uint64_t[]){0, (uintptr_t)code, (uintptr_t)code, size, 0}, 40);
    put(name, strlen(name) + 1);
    put(code, size);
}

static void name_in_map(void *code, const char *name) {
    char path[32];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof LOOP, name);
    fclose(map);
    dprintf(1, "%s\n", path);
}

static void run(void *code) { ((void (*)(long))code)(TURNS); }

__attribute__((noinline)) void leaf(void) {
    for (volatile long turn = 0; turn < TURNS / 4; turn = turn + 1) {
    }
}

int main(int count, char **words) {
    char *code = mmap(0, PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    memcpy(code + 64, LOOP, sizeof LOOP);
    if (!strcmp(words[1], "twice-mapped")) {
        int file = memfd_create("code", 0);
        if (pwrite(file, LOOP, sizeof LOOP, PAGE) < 0) return 1;
        code = mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, PAGE);
        name_in_map(code, "_ZN5shape4areaEi");
        run(code);
    } else if (!strcmp(words[1], "fork")) {
        name_in_map(code, "inherited");
        if (fork() == 0) {
            name_in_map(code + 64, "of_child");
            run(code);
            run(code + 64);
            return 0;
        }
        name_in_map(code + 64, "of_parent");
        wait(0);
    } else if (!strcmp(words[1], "ticks")) {
        counts_ticks = 1;
        begin_dump();
        name_in_dump(code, sizeof LOOP, "earlier");
        run(code);
        name_in_dump(code, sizeof LOOP, "later");
        run(code);
    } else {
        begin_dump();
        memcpy(code, CALLER, sizeof CALLER);
        begin_record(4, 24 + sizeof CALLERS_TABLE);
        put((uint64_t[]){sizeof CALLERS_TABLE, 0, 0}, 24);
        put(CALLERS_TABLE, sizeof CALLERS_TABLE);
        name_in_dump(code, sizeof CALLER, "caller");
        ((void (*)(void (*)(void)))code)(leaf);
    }
    return count != 2;
}
