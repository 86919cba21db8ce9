// Finds functions in the objects that are loaded, and redirects calls of them.
//
// That takes a lock of the loader's, so it is done by the time that the constructors have run.
// `dlsym` would allocate, change what `dlerror` gives, and before glibc 2.34 need a library that the program may lack.

#pragma once

#include <elf.h>

#include "system.h"

#pragma GCC visibility push(hidden)

struct object {
    word base;
    // Of all its segments.
    word start;
    word end;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const Elf64_Dyn *dynamic;
    Elf64_Sym *symbols;
    const char *names;
};

// The definition that the program would get without this library: the first in the objects after it. 0 if there is
// none. `definer` may be NULL.
word find_next(const char *name, struct object *definer);

word find_anywhere(const char *name);

// Whether the program, or a library that comes before this one, defines a function.
bool is_defined_earlier(const char *name);

// A function of an allocator's own, which this library must not export: programs test whether some of them exist.
struct redirection {
    const char *name;
    word wrapper;
    // Is set if the allocator has it.
    word *original;
};

// Has all calls of those that the allocator defines go to their wrappers, from objects that are loaded later too.
void redirect(const struct object *allocator, const struct redirection *redirections, size_t count);

#pragma GCC visibility pop
