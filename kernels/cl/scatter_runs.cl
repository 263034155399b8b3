// Folds each run of equal indices into its element of the target, once a line's indices are sorted.
//
// A work-item takes one entry and its copies (see lib/copies.cl), and has work only if a run begins there. So that no run
// takes long, earlier launches fold *blocks* ahead. A block of level `l` is the 32^l entries from a multiple of that
// number on, and it is folded if all have one index. In those launches `bits` is the logarithm of that size, and a
// work-item takes a block. A line's `partials` hold its blocks of level 1, then those of level 2, and so on.
//
// From the prelude: what lib/fold.cl needs; COPIES; WEIGHTED; REPLACES, whether a run's last value is stored instead.

#include "lib/copies.cl"
#include "lib/fold.cl"

#define LEVEL_BITS 5

// Every layout is that of entry 0, and is followed by the stride along the line. `place` gives a work-item's number
// along it. `keys` and `order` are the sorted indices and their positions, which are dense along it. So many `levels`
// are folded already, and this launch's begins at `first_partial`.
typedef struct {
    copies_t copies;
    layout_t place, sorted;
    copied_t target;
    index_t target_stride;
    copied_t values;
    index_t value_stride;
    copied_t partials;
    index_t partial_stride;
    layout_t weights;
    index_t weight_stride, extent, entries, count, levels, bits, first_partial, fault;
} args_t;

// The `size` entries of a run that one step takes, and if that is a block, the `slot` of its partial.
typedef struct { index_t size, slot; } step_t;

// The largest block that begins at `entry` and holds only `key`, or else that entry alone.
INLINE step_t step_at(const args_t *args, __global const uint *keys, index_t entry, uint key) {
    step_t step = {1, 0};
    index_t first_slot = 0;
    for (int bits = LEVEL_BITS; bits <= args->levels * LEVEL_BITS; bits += LEVEL_BITS) {
        const index_t size = (index_t)1 << bits;
        if ((entry & (size - 1)) != 0 || size > args->entries - entry || keys[entry + size - 1] != key) break;
        step.size = size;
        step.slot = first_slot + (entry >> bits);
        first_slot += args->entries >> bits;
    }
    return step;
}

KERNEL scatter_runs(const args_t args, __global STORED(DTYPE) *target, __global const STORED(DTYPE) *restrict values,
                    __global value_t *partials, __global const value_t *weights, __global const uint *restrict keys,
                    __global const int *restrict order, __global uint *faults) {
    if (get_global_id(0) >= args.copies.items) return;
    const coords_t coords = unravel(get_global_id(0), args.copies.shape);
    const index_t place = address_of(coords, args.place), first = place << args.bits;
    const index_t end = args.bits > 0 ? first + ((index_t)1 << args.bits) : args.entries;
    keys += address_of(coords, args.sorted);
    order += address_of(coords, args.sorted);

    const uint key = keys[first];
    if (REPLACES ? first + 1 < end && keys[first + 1] == key
                 : args.bits > 0 ? keys[end - 1] != key : first > 0 && keys[first - 1] == key) return;
    if (key == args.extent) {
        atomic_or(faults + args.fault, 1u);
        return;
    }
    const int own = own_copies(args.copies, coords);
    target += address_of(coords, args.target.layout) + (index_t)key * args.target_stride;
    const index_t line = address_of(coords, args.values.layout);

#if REPLACES
    const index_t address = line + order[first] % args.count * args.value_stride;
    UNROLL_FOR(copy, COPIES) {
        if (copy < own) target[copy * args.target.step] = values[address + copy * args.values.step];
    }
#else
    partials += address_of(coords, args.partials.layout);
    value_t old[COPIES], folds[COPIES];
    UNROLL_FOR(copy, COPIES) {
        old[copy] = UNPACK(DTYPE, target[copy_offset(args.target, copy, own)]);
        folds[copy] = identity();
    }
    index_t entry = first;
    for (int continues = 1; continues;) {
        const step_t step = step_at(&args, keys, entry, key);
        const index_t source = order[entry];
        entry += step.size;
        // Asked before the terms are, so that the loads are in flight together.
        continues = (entry < end) & (keys[LESSER(entry, end - 1)] == key);
        if (step.size > 1) {
            UNROLL_FOR(copy, COPIES) {
                folds[copy] = combine(folds[copy], partials[step.slot * args.partial_stride + copy_offset(args.partials, copy, own)]);
            }
            continue;
        }
        const index_t address = line + (source < args.count ? source : source % args.count) * args.value_stride;
        const value_t weight = WEIGHTED ? weights[address_of(coords, args.weights) + source * args.weight_stride] : 1;
        UNROLL_FOR(copy, COPIES) {
            const value_t value = UNPACK(DTYPE, values[address + copy_offset(args.values, copy, own)]);
            folds[copy] = combine(folds[copy], !WEIGHTED ? value : weight != 0 ? value * weight : 0);
        }
    }
    UNROLL_FOR(copy, COPIES) {
        if (copy >= own) continue;
        if (args.bits > 0) partials[(args.first_partial + place) * args.partial_stride + copy * args.partials.step] = folds[copy];
        else target[copy * args.target.step] = PACK(DTYPE, combine(folds[copy], old[copy]));
    }
#endif
}
