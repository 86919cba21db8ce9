// Leaks SIZE bytes in a function that is called NAME.
#include <stdlib.h>

void *volatile block;

__attribute__((noinline)) void NAME(void) { block = malloc(SIZE); }

void enter(void) { NAME(); }
