// For each job of a merge pass, how many of the elements before it come from the left list.
//
// A work-item takes a job. Done here, the searches wait for memory side by side, instead of each
// holding up a whole work-group. From the prelude: what lib/merge.cl needs.

#include "lib/merge.cl"

#define KEY(i) keys[i]

KERNEL sort_splits(const index_t length, const index_t width, const index_t span, const index_t jobs,
                   __global const sort_key *restrict keys, __global int *restrict splits) {
    const position_t job = get_global_id(0);
    if (job >= jobs) return;
    const stretch_t stretch = stretch_of(job, length, width, span);
    FIND_SPLIT(taken, KEY, stretch.left, stretch.left_size, stretch.right, stretch.right_size, stretch.done)
    splits[job] = taken;
}
