// Counts the keys of each digit in each tile, into `counts`.

var<workgroup> bins: array<atomic<u32>, DIGITS>;

fn run(group: u32, item: u32) {
    let start = tile_start(group);
    var keys: array<i32, EACH>;
    @unroll for (var i = 0u; i < EACH; i++) {
        keys[i] = key_at(element_of(start, i * GROUP + item));
    }
    for (var digit = item; digit < DIGITS; digit += GROUP) {
        atomicStore(&bins[digit], 0u);
    }
    workgroupBarrier();
    @unroll for (var i = 0u; i < EACH; i++) {
        if start.z + i * GROUP + item < args.columns {
            atomicAdd(&bins[digit_of(keys[i])], 1u);
        }
    }
    workgroupBarrier();
    for (var digit = item; digit < DIGITS; digit += GROUP) {
        store_counts(vec3(start.xy, count_column(start, digit)), atomicLoad(&bins[digit]));
    }
}
