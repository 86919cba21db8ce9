// The functions that `allocating.c` wraps besides `malloc` and `free`, each with what it does and its size.

#pragma once

#define FUNCTIONS_OF_C_LIBRARIES(EACH) \
    EACH(calloc, ALLOCATES, product(a, b)) \
    EACH(realloc, REALLOCATES, b) \
    EACH(aligned_alloc, ALLOCATES, b) \
    EACH(memalign, ALLOCATES, b) \
    EACH(posix_memalign, ALLOCATES_INTO_A, c) \
    EACH(valloc, ALLOCATES, a) \
    EACH(pvalloc, ALLOCATES, a)

#define FUNCTIONS_OF_OTHER_ALLOCATORS(EACH) \
    /* C */ \
    EACH(reallocarray, REALLOCATES, product(b, c)) \
    EACH(strdup, ALLOCATES, size_of_text(result)) \
    EACH(strndup, ALLOCATES, size_of_text(result)) \
    EACH(realpath, ALLOCATES_UNLESS_B, size_of_text(result)) \
    EACH(cfree, FREES, 0) \
    EACH(free_sized, FREES, 0) \
    EACH(free_aligned_sized, FREES, 0) \
    /* C++: new and delete, for arrays, with a size, aligned, and without exceptions */ \
    EACH(_Znwm, ALLOCATES, a) \
    EACH(_Znam, ALLOCATES, a) \
    EACH(_ZnwmRKSt9nothrow_t, ALLOCATES, a) \
    EACH(_ZnamRKSt9nothrow_t, ALLOCATES, a) \
    EACH(_ZnwmSt11align_val_t, ALLOCATES, a) \
    EACH(_ZnamSt11align_val_t, ALLOCATES, a) \
    EACH(_ZnwmSt11align_val_tRKSt9nothrow_t, ALLOCATES, a) \
    EACH(_ZnamSt11align_val_tRKSt9nothrow_t, ALLOCATES, a) \
    EACH(_ZdlPv, FREES, 0) \
    EACH(_ZdaPv, FREES, 0) \
    EACH(_ZdlPvm, FREES, 0) \
    EACH(_ZdaPvm, FREES, 0) \
    EACH(_ZdlPvRKSt9nothrow_t, FREES, 0) \
    EACH(_ZdaPvRKSt9nothrow_t, FREES, 0) \
    EACH(_ZdlPvSt11align_val_t, FREES, 0) \
    EACH(_ZdaPvSt11align_val_t, FREES, 0) \
    EACH(_ZdlPvmSt11align_val_t, FREES, 0) \
    EACH(_ZdaPvmSt11align_val_t, FREES, 0) \
    EACH(_ZdlPvSt11align_val_tRKSt9nothrow_t, FREES, 0) \
    EACH(_ZdaPvSt11align_val_tRKSt9nothrow_t, FREES, 0) \
    /* jemalloc */ \
    EACH(mallocx, ALLOCATES, a) \
    EACH(rallocx, REALLOCATES, b) \
    EACH(dallocx, FREES, 0) \
    EACH(sdallocx, FREES, 0) \
    /* tcmalloc */ \
    EACH(tc_malloc, ALLOCATES, a) \
    EACH(tc_malloc_skip_new_handler, ALLOCATES, a) \
    EACH(tc_valloc, ALLOCATES, a) \
    EACH(tc_pvalloc, ALLOCATES, a) \
    EACH(tc_new, ALLOCATES, a) \
    EACH(tc_newarray, ALLOCATES, a) \
    EACH(tc_calloc, ALLOCATES, product(a, b)) \
    EACH(tc_memalign, ALLOCATES, b) \
    EACH(tc_posix_memalign, ALLOCATES_INTO_A, c) \
    EACH(tc_realloc, REALLOCATES, b) \
    EACH(tc_free, FREES, 0) \
    EACH(tc_free_sized, FREES, 0) \
    EACH(tc_cfree, FREES, 0) \
    EACH(tc_delete, FREES, 0) \
    EACH(tc_delete_sized, FREES, 0) \
    EACH(tc_deletearray, FREES, 0) \
    EACH(tc_deletearray_sized, FREES, 0) \
    /* mimalloc */ \
    EACH(mi_malloc, ALLOCATES, a) \
    EACH(mi_zalloc, ALLOCATES, a) \
    EACH(mi_malloc_small, ALLOCATES, a) \
    EACH(mi_zalloc_small, ALLOCATES, a) \
    EACH(mi_malloc_aligned, ALLOCATES, a) \
    EACH(mi_zalloc_aligned, ALLOCATES, a) \
    EACH(mi_new, ALLOCATES, a) \
    EACH(mi_new_aligned, ALLOCATES, a) \
    EACH(mi_new_nothrow, ALLOCATES, a) \
    EACH(mi_calloc, ALLOCATES, product(a, b)) \
    EACH(mi_mallocn, ALLOCATES, product(a, b)) \
    EACH(mi_calloc_aligned, ALLOCATES, product(a, b)) \
    EACH(mi_new_n, ALLOCATES, product(a, b)) \
    EACH(mi_strdup, ALLOCATES, size_of_text(result)) \
    EACH(mi_strndup, ALLOCATES, size_of_text(result)) \
    EACH(mi_realloc, REALLOCATES, b) \
    EACH(mi_rezalloc, REALLOCATES, b) \
    EACH(mi_realloc_aligned, REALLOCATES, b) \
    EACH(mi_rezalloc_aligned, REALLOCATES, b) \
    EACH(mi_reallocn, REALLOCATES, product(b, c)) \
    EACH(mi_recalloc, REALLOCATES, product(b, c)) \
    EACH(mi_recalloc_aligned, REALLOCATES, product(b, c)) \
    EACH(mi_free, FREES, 0) \
    EACH(mi_free_size, FREES, 0) \
    EACH(mi_free_aligned, FREES, 0) \
    EACH(mi_free_size_aligned, FREES, 0) \
    EACH(mi_cfree, FREES, 0)
