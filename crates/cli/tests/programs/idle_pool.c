// One thread stalls once, while the main thread joins it and a pool has nothing to do.
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

static void *await_work(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&has_work, &lock);
    return unused;
}

static void *long_nap(void *unused) {
    usleep(400000);
    return unused;
}

int main(void) {
    pthread_t thread;
    for (int count = 0; count < 4; count++) pthread_create(&thread, NULL, await_work, NULL);
    pthread_create(&thread, NULL, long_nap, NULL);
    return pthread_join(thread, NULL);
}
