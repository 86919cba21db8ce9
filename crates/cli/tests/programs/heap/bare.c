// Prints the seconds that pairs of `malloc` and `free` take, on each of some threads.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long pairs;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *churn(void *unused) {
    for (long done = 0; done < pairs; done++) {
        void *volatile block = malloc(200);
        free(block);
    }
    return unused;
}

int main(int count, char **words) {
    if (count != 3) return 2;
    pairs = atol(words[1]);
    int others = atoi(words[2]) - 1;
    pthread_t threads[others + 1];
    double start = now();
    for (int index = 0; index < others; index++) pthread_create(&threads[index], NULL, churn, NULL);
    churn(NULL);
    for (int index = 0; index < others; index++) pthread_join(threads[index], NULL);
    printf("seconds %f\n", now() - start);
    return 0;
}
