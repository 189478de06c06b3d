/* Hands a test's results to `ulpgate test`, which judges them by tolerances.toml.
 *
 *     ULPGATE_COMPARE("softmax", ULPGATE_F64, expected, ULPGATE_F32, found, rows, columns);
 *
 * The reference comes first. The last arguments are the shape, in row-major order. Any thread or
 * process of a test may call it, any number of times. Outside `ulpgate test` it ends the program
 * with a failure, since nothing would judge the values.
 *
 * It is C99 and C++11 for little-endian machines, and there is nothing to link. */
#ifndef ULPGATE_H
#define ULPGATE_H

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

typedef enum {
    ULPGATE_F16,
    ULPGATE_BF16,
    ULPGATE_F32,
    ULPGATE_F64,
    ULPGATE_I8,
    ULPGATE_I16,
    ULPGATE_I32,
    ULPGATE_I64,
    ULPGATE_U8,
    ULPGATE_U16,
    ULPGATE_U32,
    ULPGATE_U64
} ulpgate_type;

#ifdef __cplusplus
#define ULPGATE_COMPARE(name, reference_type, reference, candidate_type, candidate, ...) \
    ulpgate_detail_of_axes((name), ULPGATE_DETAIL_SIDE(reference_type, reference),       \
                           ULPGATE_DETAIL_SIDE(candidate_type, candidate), __VA_ARGS__)
#else
#define ULPGATE_COMPARE(name, reference_type, reference, candidate_type, candidate, ...) \
    ulpgate_detail_compare((name), ULPGATE_DETAIL_SIDE(reference_type, reference),       \
                           ULPGATE_DETAIL_SIDE(candidate_type, candidate),               \
                           (const long long[]){__VA_ARGS__},                             \
                           sizeof((const long long[]){__VA_ARGS__}) / sizeof(long long))
#endif

/* Names the device of the candidates that follow, for the report and for rules by `device`. */
static inline void ulpgate_device(const char* name);

/* All that follows may change. */

#define ULPGATE_DETAIL_SIDE(type, values) ulpgate_detail_side_of((type), (values), sizeof *(values))
#define ULPGATE_DETAIL_MOST_AXES 8

#ifdef _MSC_VER
#pragma warning(push)
#pragma warning(disable : 4996)
#endif

typedef struct {
    ulpgate_type type;
    const void* values;
    size_t size;
} ulpgate_detail_side;

static inline ulpgate_detail_side ulpgate_detail_side_of(ulpgate_type type, const void* values,
                                                         size_t size) {
    ulpgate_detail_side side = {type, values, size};
    return side;
}

/* A test may ignore a result, and so never gets one. */
static inline void ulpgate_detail_fail(const char* name, const char* why) {
    fprintf(stderr, "ulpgate.h: %s: %s\n", name ? name : "(no name)", why);
    fflush(NULL);
    _Exit(1);
}

static inline void ulpgate_detail_write(int file, const void* bytes, size_t count) {
    const char* rest = (const char*)bytes;
    while (count > 0) {
        const long done = (long)write(file, rest, (unsigned)(count < 1u << 30 ? count : 1u << 30));
        if (done < 0 && errno == EINTR) {
            continue;
        }
        if (done <= 0) {
            ulpgate_detail_fail("a result cannot be written", strerror(errno));
        }
        rest += done;
        count -= (size_t)done;
    }
}

/* The files are numbered from 0 with no gap, and each is created by one caller only. */
static inline int ulpgate_detail_create(const char* name) {
    const char* folder = getenv("ULPGATE_RESULTS_DIR");
    char path[4096];
    long number = 0, step = 1L << 20;
#ifdef _WIN32
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_BINARY, mode = S_IREAD | S_IWRITE;
#else
    const int flags = O_WRONLY | O_CREAT | O_EXCL, mode = 0644;
#endif
    if (!folder || !*folder) {
        ulpgate_detail_fail("this test", "nothing judges it; run it through `ulpgate test`");
    }
    for (; step > 0; step /= 2) {
        snprintf(path, sizeof path, "%.4000s/%ld", folder, number + step - 1);
        if (access(path, 0) == 0) {
            number += step;
        }
    }
    for (;; number++) {
        int file;
        snprintf(path, sizeof path, "%.4000s/%ld", folder, number);
        file = open(path, flags, mode);
        if (file >= 0) {
            return file;
        }
        if (errno != EEXIST && errno != EINTR) {
            ulpgate_detail_fail(name, strerror(errno));
        }
    }
}

/* A file is a line that describes it, a name that ends in a zero, and then each side's values. */
static inline int ulpgate_detail_begin(const char* line, const char* name) {
    int file;
    if (!name || !*name) {
        ulpgate_detail_fail(name, "it needs a name");
    }
    file = ulpgate_detail_create(name);
    ulpgate_detail_write(file, line, strlen(line));
    ulpgate_detail_write(file, name, strlen(name) + 1);
    return file;
}

static inline void ulpgate_device(const char* name) {
    close(ulpgate_detail_begin("ulpgate 1 device\n", name));
}

static inline void ulpgate_detail_compare(const char* name, ulpgate_detail_side a,
                                          ulpgate_detail_side b, const long long* shape,
                                          size_t axes) {
    static const char* const types[] = {"f16", "bf16", "f32", "f64", "i8",  "i16",
                                        "i32", "i64",  "u8",  "u16", "u32", "u64"};
    static const size_t sizes[] = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8};
    char line[256];
    size_t axis, count = 1, used;
    int file;
    if ((unsigned)a.type > ULPGATE_U64 || (unsigned)b.type > ULPGATE_U64 ||
        a.size != sizes[a.type] || b.size != sizes[b.type]) {
        ulpgate_detail_fail(name, "a pointer is not to values of the type that is stated");
    }
    if (!a.values || !b.values) {
        ulpgate_detail_fail(name, "a side is a null pointer");
    }
    if (a.values == b.values) {
        ulpgate_detail_fail(name, "both sides are one array, which always agrees with itself");
    }
    if (axes > ULPGATE_DETAIL_MOST_AXES) {
        ulpgate_detail_fail(name, "its shape has over 8 axes");
    }
    used =
        (size_t)snprintf(line, sizeof line, "ulpgate 1 values %s %s", types[a.type], types[b.type]);
    for (axis = 0; axis < axes; axis++) {
        if (shape[axis] <= 0 || (unsigned long long)shape[axis] > (size_t)-1 / 8 / count) {
            ulpgate_detail_fail(name, "an axis of its shape is empty, or too long");
        }
        count *= (size_t)shape[axis];
        used += (size_t)snprintf(line + used, sizeof line - used, " %lld", shape[axis]);
    }
    snprintf(line + used, sizeof line - used, "\n");
    file = ulpgate_detail_begin(line, name);
    ulpgate_detail_write(file, a.values, count * a.size);
    ulpgate_detail_write(file, b.values, count * b.size);
    close(file);
}

#ifdef __cplusplus
template <typename... Axes>
static inline void ulpgate_detail_of_axes(const char* name, ulpgate_detail_side a,
                                          ulpgate_detail_side b, Axes... axes) {
    const long long shape[] = {static_cast<long long>(axes)...};
    ulpgate_detail_compare(name, a, b, shape, sizeof...(axes));
}
#endif

#ifdef _MSC_VER
#pragma warning(pop)
#endif

#endif
