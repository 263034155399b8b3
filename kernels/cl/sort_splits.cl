// For each job of a merge pass, how many of the elements before it come from the left list.
//
// A work-item takes a job. Done here, the searches wait for memory side by side, instead of each
// holding up a whole work-group. From the prelude: what lib/merge.cl needs.

#include "lib/merge.cl"

typedef struct { index_t length, width, span, jobs; } args_t;

KERNEL sort_splits(const args_t args, __global const sort_key *restrict keys, __global int *restrict splits) {
    const position_t job = get_global_id(0);
    if (job >= args.jobs) return;
    const stretch_t stretch = stretch_of(job, args.length, args.width, args.span);
    splits[job] = split_in_memory(keys, stretch.left, stretch.left_size, stretch.right, stretch.right_size, stretch.done);
}
