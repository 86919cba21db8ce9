// A master with a child and a grandchild. Usage: family MOST_LATER_CHILDREN PAGES
//
// It creates the file `ready`, and goes on forking until SIGUSR1. Then every process takes PAGES page faults from
// address 0x70000000 on. The master writes how many processes there were into `members`, and waits to be killed.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 1 << 16 };

static volatile sig_atomic_t is_time;
static int gate[2], pages;

static void note_signal(int number) { is_time = number; }

static void work(void) {
    char *start = (char *)0x70000000;
    if (mmap(start, pages * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != start) abort();
    madvise(start, pages * PAGE, MADV_NOHUGEPAGE);
    for (int page = 0; page < pages; page++) (void)*(volatile char *)(start + page * PAGE);
}

static void work_once_gate_opens(void) {
    char nothing;
    close(gate[1]);
    if (read(gate[0], &nothing, 1) == 0) work();
    wait(NULL);
    _exit(0);
}

int main(int count, char **words) {
    if (count != 3 || pipe(gate)) return 2;
    pages = atoi(words[2]);
    signal(SIGUSR1, note_signal);
    if (!fork()) {
        if (!fork()) fclose(fopen("ready", "w"));
        work_once_gate_opens();
    }
    int later = 0;
    for (; !is_time; usleep(500)) {
        if (later < atoi(words[1])) {
            if (!fork()) work_once_gate_opens();
            later++;
        }
    }
    close(gate[1]);
    work();
    while (wait(NULL) > 0) {}
    FILE *members = fopen("members", "w");
    fprintf(members, "%d\n", 3 + later);
    fclose(members);
    pause();
}
