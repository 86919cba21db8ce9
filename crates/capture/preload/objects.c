#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "objects.h"

extern struct r_debug _r_debug;
#pragma weak _r_debug
#pragma weak dlsym

enum { OLD_VERSION = 0x8000 };

static word dynamic_value(const struct object *object, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

static void *dynamic_pointer(const struct object *object, Elf64_Sxword tag) {
    word value = dynamic_value(object, tag);
    // glibc has added the base to most of them, and musl to none.
    return (void *)(value != 0 && value < object->base ? value + object->base : value);
}

static void find_tables(struct object *object) {
    object->symbols = dynamic_pointer(object, DT_SYMTAB);
    object->names = dynamic_pointer(object, DT_STRTAB);
}

static struct object describe(const struct dl_phdr_info *info) {
    struct object object = {.base = info->dlpi_addr, .start = -1, .segments = info->dlpi_phdr};
    object.segment_count = info->dlpi_phnum;
    for (size_t index = 0; index < object.segment_count; index++) {
        const Elf64_Phdr *segment = &object.segments[index];
        word start = object.base + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC) object.dynamic = (const Elf64_Dyn *)start;
        if (segment->p_type != PT_LOAD) continue;
        if (start < object.start) object.start = start;
        if (start + segment->p_memsz > object.end) object.end = start + segment->p_memsz;
    }
    find_tables(&object);
    return object;
}

static bool defines(const struct object *object, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &object->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || !is_same_text(object->names + symbol->st_name, name)) return false;
    const uint16_t *versions = dynamic_pointer(object, DT_VERSYM);
    return !versions || !(versions[index] & OLD_VERSION);
}

static Elf64_Sym *find_by_gnu_hash(const struct object *object, const uint32_t *table, const char *name) {
    uint32_t bucket_count = table[0], first_symbol = table[1], filter_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * filter_words, *chain = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0; index++) {
        if (defines(object, index, name)) return &object->symbols[index];
        if (chain[index - first_symbol] & 1) break;
    }
    return NULL;
}

static Elf64_Sym *find_symbol(const struct object *object, const char *name) {
    const uint32_t *table = dynamic_pointer(object, DT_GNU_HASH);
    if (table) return find_by_gnu_hash(object, table, name);
    // The older table is rare, so only its count of symbols is used.
    table = dynamic_pointer(object, DT_HASH);
    for (uint32_t index = 0; table && index < table[1]; index++) {
        if (defines(object, index, name)) return &object->symbols[index];
    }
    return NULL;
}

// A sanitizer replaces `dl_iterate_phdr`, and allocates before that works. So glibc's own is looked up.
static void visit_objects(int (*visit)(struct dl_phdr_info *, size_t, void *), void *state) {
    __typeof__(&dl_iterate_phdr) iterate = dl_iterate_phdr;
    for (const struct link_map *map = &_r_debug ? _r_debug.r_map : NULL; map; map = map->l_next) {
        struct object object = {.base = map->l_addr, .dynamic = map->l_ld};
        find_tables(&object);
        const Elf64_Sym *own = find_symbol(&object, "dl_iterate_phdr");
        if (own && find_symbol(&object, "__libc_start_main")) {
            iterate = (__typeof__(iterate))(object.base + own->st_value);
            break;
        }
    }
    iterate(visit, state);
}

struct search {
    const char *name;
    bool looks_before;
    bool looks_after;
    bool is_past_this_library;
    struct object definer;
    const Elf64_Sym *found;
};

static int search_object(struct dl_phdr_info *info, size_t size, void *state) {
    (void)size;
    struct search *search = state;
    search->definer = describe(info);
    if (search->definer.start <= (word)search_object && (word)search_object < search->definer.end) {
        search->is_past_this_library = true;
    } else if (search->is_past_this_library ? search->looks_after : search->looks_before) {
        search->found = find_symbol(&search->definer, search->name);
    }
    return search->found != NULL;
}

static word run_search(struct search *search) {
    visit_objects(search_object, search);
    return search->found ? search->definer.base + search->found->st_value : 0;
}

word find_next(const char *name, struct object *definer) {
    struct search search = {.name = name, .looks_after = true};
    word address = run_search(&search);
    if (address && definer) *definer = search.definer;
    // Only the loader knows what such a function's chooser wants to be told.
    if (address && ELF64_ST_TYPE(search.found->st_info) == STT_GNU_IFUNC && dlsym) return (word)dlsym(RTLD_NEXT, name);
    return address;
}

word find_anywhere(const char *name) {
    return run_search(&(struct search){.name = name, .looks_before = true, .looks_after = true});
}

bool is_defined_earlier(const char *name) {
    return run_search(&(struct search){.name = name, .looks_before = true}) != 0;
}

// What the loader has left on a page of an object.
static word protection_of(const struct object *object, word page, word page_size) {
    word protection = PROT_READ;
    for (size_t index = 0; index < object->segment_count; index++) {
        const Elf64_Phdr *segment = &object->segments[index];
        word start = object->base + segment->p_vaddr, end = start + segment->p_memsz;
        if (page < (start & -page_size) || page >= end) continue;
        if (segment->p_type == PT_GNU_RELRO && page + page_size <= end) return PROT_READ;
        if (segment->p_type != PT_LOAD) continue;
        protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

// Where the kernel refuses, the word stays as it is.
static void overwrite(const struct object *object, word *place, word value) {
    word page_size = getauxval(AT_PAGESZ), page = (word)place & -page_size;
    word protection = protection_of(object, page, page_size);
    if (protection & PROT_WRITE) {
        *place = value;
    } else if (SYSTEM_CALL(mprotect, page, page_size, protection | PROT_WRITE) == 0) {
        *place = value;
        SYSTEM_CALL(mprotect, page, page_size, protection);
    }
}

struct rebinding {
    const struct object *allocator;
    const struct redirection *redirections;
    size_t count;
};

static void rebind_table(const struct object *object, const Elf64_Rela *table, size_t size,
                         const struct rebinding *job) {
    for (const Elf64_Rela *entry = table; table && entry < table + size / sizeof *table; entry++) {
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(entry->r_info)];
        word *place = (word *)(object->base + entry->r_offset);
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (symbol == object->symbols || (type != STT_FUNC && type != STT_NOTYPE)) continue;
        if (*place < job->allocator->start || *place >= job->allocator->end) continue;
        for (const struct redirection *to = job->redirections; to < job->redirections + job->count; to++) {
            if (*place == *to->original && is_same_text(object->names + symbol->st_name, to->name)) {
                overwrite(object, place, to->wrapper);
            }
        }
    }
}

static int rebind_object(struct dl_phdr_info *info, size_t size, void *job) {
    (void)size;
    struct object object = describe(info);
    if (!object.symbols) return 0;
    rebind_table(&object, dynamic_pointer(&object, DT_RELA), dynamic_value(&object, DT_RELASZ), job);
    rebind_table(&object, dynamic_pointer(&object, DT_JMPREL), dynamic_value(&object, DT_PLTRELSZ), job);
    return 0;
}

void redirect(const struct object *allocator, const struct redirection *redirections, size_t count) {
    // What the loader binds from now on, it finds in the allocator's symbols.
    for (const struct redirection *to = redirections; to < redirections + count; to++) {
        Elf64_Sym *symbol = find_symbol(allocator, to->name);
        if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
        *to->original = allocator->base + symbol->st_value;
        overwrite(allocator, (word *)&symbol->st_value, to->wrapper - allocator->base);
    }
    visit_objects(rebind_object, &(struct rebinding){allocator, redirections, count});
}
