// The entry point, and what kernels of every kind use.
//
// A kernel sees its operands as [outer, rows, columns], with those sizes in `args`, and names an
// element by a vec3 of indices. It moves a vector at a time: up to four neighbours along the columns.

const GROUP = 256u;
const LANES = vec4(0u, 1u, 2u, 3u);

// A grid is folded into two dimensions when one cannot hold it, which can leave groups over.
@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) item: u32,
) {
    let group = id.y * grid.x + id.x;
    if group < args.groups {
        run(group, item);
    }
}

fn divide_up(count: u32, size: u32) -> u32 {
    return (count + size - 1u) / size;
}

// The number of elements in the vector that starts at `column`, which is inside the row.
fn vector_length(column: u32) -> u32 {
    return min(args.columns - column, 4u);
}

// The start of an invocation's vector, where each group covers a tile that is 2^`args.across` vectors
// wide. It may lie past the last row or column.
fn tile_position(group: u32, item: u32) -> vec3<u32> {
    let tiles_down = (args.rows + (GROUP >> args.across) - 1u) >> (8u - args.across);
    let tiles_across = (args.columns + (4u << args.across) - 1u) >> (2u + args.across);
    let band = group / tiles_across;
    let outer = band / tiles_down;
    let row = (band - outer * tiles_down) * (GROUP >> args.across) + (item >> args.across);
    let vector = ((group - band * tiles_across) << args.across) + (item & ((1u << args.across) - 1u));
    return vec3(outer, row, vector * 4u);
}

// The first word of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
fn philox(start: vec4<u32>, seed: vec2<u32>) -> u32 {
    const MULTIPLIERS = vec2(0xD2511F53u, 0xCD9E8D57u);
    var counter = start;
    var key = seed;
    for (var pass_number = 0u; pass_number < 10u; pass_number++) {
        counter = vec4(
            mul_high_u32(counter.z, MULTIPLIERS.y) ^ counter.y ^ key.x,
            counter.z * MULTIPLIERS.y,
            mul_high_u32(counter.x, MULTIPLIERS.x) ^ counter.w ^ key.y,
            counter.x * MULTIPLIERS.x,
        );
        key += vec2(0x9E3779B9u, 0xBB67AE85u);
    }
    return counter.x;
}
