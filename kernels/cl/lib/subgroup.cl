// Sub-groups: SUBGROUP work-items that run in step, and read each other's registers by shuffles.
//
// Only Intel's extension lets a kernel choose their width. Elsewhere a sub-group of the hardware may hold several
// of ours, and the host refuses a kernel for which it is narrower.
//
// From the prelude: SUBGROUP; DIALECT, one of the three below.

#define INTEL 1
#define KHRONOS 2
#define NVIDIA 3

#if DIALECT == INTEL
#define SUBGROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(SUBGROUP)))
#else
#define SUBGROUP_ATTRIBUTE
#endif

// OpenCL leaves open which work-items form a sub-group, so their numbers follow the sub-groups.
#if DIALECT == NVIDIA
#define ITEM ((int)get_local_id(0))
#else
#define ITEM ((int)(get_sub_group_id() * (DIALECT == INTEL ? SUBGROUP : get_max_sub_group_size()) + get_sub_group_local_id()))
#endif

// The sub-group's first. Intel's compiler knows that all its items agree on this, and keeps what follows from it once.
#if DIALECT == INTEL
#define LEADING_ITEM ((int)get_sub_group_id() * SUBGROUP)
#else
#define LEADING_ITEM (ITEM & -SUBGROUP)
#endif

INLINE int subgroup_lane(void) { return ITEM & (SUBGROUP - 1); }

// The `word` of the work-item at `lane`. All the work-items of the group must get here.
INLINE uint shuffle_word(uint word, int lane) {
#if DIALECT == INTEL
    return intel_sub_group_shuffle(word, lane);
#elif DIALECT == KHRONOS
    return sub_group_shuffle(word, (get_sub_group_local_id() & -SUBGROUP) + lane);
#else
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, %2, 0xffffffff;" : "+r"(word) : "r"(lane), "n"((32 - SUBGROUP) << 8 | 31));
    return word;
#endif
}
