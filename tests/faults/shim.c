// An OpenCL library that fails, or poses as another driver, when it is told to. It defines a few
// functions, which count their calls and pass them on to the real loader. The others are found in the
// loader, which it is linked to.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *P;
typedef uint32_t U;

// Each function's calls so far. Those from `first` up to `end` fail with `code`.
static struct function {
    const char *name;
    atomic_long calls, first, end;
    atomic_int code;
} functions[] = {
    {"clBuildProgram"},         {"clCreateBuffer"},      {"clCreateCommandQueue"},
    {"clCreateContext"},        {"clEnqueueMapBuffer"},  {"clEnqueueMarkerWithWaitList"},
    {"clEnqueueNDRangeKernel"}, {"clEnqueueReadBuffer"}, {"clEnqueueWriteBuffer"},
    {"clFlush"},                {"clGetDeviceIDs"},      {"clReleaseCommandQueue"},
    {"clReleaseEvent"},         {"clReleaseMemObject"},  {"clSetKernelArg"},
    {"clWaitForEvents"},        {"clReleaseContext"},    {"clEnqueueBarrierWithWaitList"},
};

static struct function *find(const char *name) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0) return &functions[i];
    abort();
}

long shim_calls(const char *name) { return find(name)->calls; }

// After `spared` more calls of the function, the next `failing` give `code`.
void shim_plant(const char *name, int code, long spared, long failing) {
    struct function *function = find(name);
    function->code = code;
    function->first = function->calls + spared;
    function->end = function->first + failing;
}

static int planted(const char *name) {
    struct function *function = find(name);
    const long call = function->calls++;
    return function->first <= call && call < function->end ? function->code : 0;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

#define GIVES_STATUS(name, parameters, arguments) \
    int name parameters { \
        const int code = planted(#name); \
        return code ? code : REAL(name) arguments; \
    }

#define GIVES_OBJECT(name, parameters, arguments) \
    P name parameters { \
        *status = planted(#name); \
        return *status ? NULL : REAL(name) arguments; \
    }

GIVES_STATUS(clBuildProgram, (P a, U b, P c, P d, P e, P f), (a, b, c, d, e, f))
GIVES_STATUS(clEnqueueBarrierWithWaitList, (P a, U b, P c, P d), (a, b, c, d))
GIVES_STATUS(clEnqueueMarkerWithWaitList, (P a, U b, P c, P d), (a, b, c, d))
GIVES_STATUS(clEnqueueNDRangeKernel, (P a, P b, U c, P d, P e, P f, U g, P h, P i),
             (a, b, c, d, e, f, g, h, i))
GIVES_STATUS(clEnqueueReadBuffer, (P a, P b, U c, size_t d, size_t e, P f, U g, P h, P i),
             (a, b, c, d, e, f, g, h, i))
GIVES_STATUS(clEnqueueWriteBuffer, (P a, P b, U c, size_t d, size_t e, P f, U g, P h, P i),
             (a, b, c, d, e, f, g, h, i))
GIVES_STATUS(clFlush, (P a), (a))
GIVES_STATUS(clGetDeviceIDs, (P a, uint64_t b, U c, P d, P e), (a, b, c, d, e))
GIVES_STATUS(clReleaseCommandQueue, (P a), (a))
GIVES_STATUS(clReleaseContext, (P a), (a))
GIVES_STATUS(clReleaseEvent, (P a), (a))
GIVES_STATUS(clReleaseMemObject, (P a), (a))
GIVES_STATUS(clSetKernelArg, (P a, U b, size_t c, P d), (a, b, c, d))
GIVES_STATUS(clWaitForEvents, (U a, P b), (a, b))

GIVES_OBJECT(clCreateBuffer, (P a, uint64_t b, size_t c, P d, int *status), (a, b, c, d, status))
GIVES_OBJECT(clCreateCommandQueue, (P a, P b, uint64_t c, int *status), (a, b, c, status))
GIVES_OBJECT(clCreateContext, (P a, U b, P c, P d, P e, int *status), (a, b, c, d, e, status))
GIVES_OBJECT(clEnqueueMapBuffer,
             (P a, P b, U c, uint64_t d, size_t e, size_t f, U g, P h, P i, int *status),
             (a, b, c, d, e, f, g, h, i, status))

// The answers that stand in for the driver's. No two queries of any kind share a number.
static struct answer {
    U query;
    size_t size;
    char bytes[256];
} answers[8];
static size_t answer_count;

void shim_answer(U query, const char *bytes, size_t size) {
    if (answer_count == sizeof answers / sizeof *answers || size > sizeof answers->bytes) abort();
    answers[answer_count] = (struct answer){query, size};
    memcpy(answers[answer_count++].bytes, bytes, size);
}

static int answered(U query, size_t room, P value, size_t *size) {
    for (size_t i = answer_count; i-- > 0;) {
        if (answers[i].query != query) continue;
        if (value) memcpy(value, answers[i].bytes, room < answers[i].size ? room : answers[i].size);
        if (size) *size = answers[i].size;
        return 1;
    }
    return 0;
}

#define ANSWERS(name, parameters, arguments) \
    int name parameters { return answered(query, room, value, size) ? 0 : REAL(name) arguments; }

ANSWERS(clGetDeviceInfo, (P a, U query, size_t room, P value, size_t *size),
        (a, query, room, value, size))
ANSWERS(clGetEventInfo, (P a, U query, size_t room, P value, size_t *size),
        (a, query, room, value, size))
ANSWERS(clGetKernelWorkGroupInfo, (P a, P b, U query, size_t room, P value, size_t *size),
        (a, b, query, room, value, size))
ANSWERS(clGetPlatformInfo, (P a, U query, size_t room, P value, size_t *size),
        (a, query, room, value, size))

static const char *edit_from, *edit_to;
static P edited_context;
static char *last_source;

// From now on, `to` stands for the first `from` in each source. The two are equally long.
void shim_edit(const char *from, const char *to) { edit_from = from, edit_to = to; }

// The context of the latest source that was edited.
P shim_edited_context(void) { return edited_context; }

const char *shim_last_source(void) { return last_source; }

// Twinsor passes each source as one string, with its length.
P clCreateProgramWithSource(P context, U count, const char **texts, const size_t *lengths, int *status) {
    char *source = strndup(*texts, *lengths);
    char *found = edit_from ? strstr(source, edit_from) : NULL;
    if (found) {
        memcpy(found, edit_to, strlen(edit_to));
        edited_context = context;
    }
    last_source = source;
    return REAL(clCreateProgramWithSource)(context, count, (const char **)&source, lengths, status);
}
