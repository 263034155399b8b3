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

// The start of the vector with this number in row-major order. Past the last one, its row is `args.rows`.
fn vector_position(number: u32) -> vec3<u32> {
    let vectors = divide_up(args.columns, 4u);
    var at = vec3(0u, u32(number >= vectors), number * 4u);
    // Most maps are one row, and need no division.
    if args.outer * args.rows > 1u {
        let line = number / vectors;
        at = vec3(0u, min(line, args.rows), (number - line * vectors) * 4u);
        if args.outer > 1u {
            at.x = line / args.rows;
            at.y = select(args.rows, line - at.x * args.rows, at.x < args.outer);
        }
    }
    return at;
}

// The start of an invocation's vector. It may lie past the last row or column. Where `args.tiled` is 1, each group
// covers a square of 32 elements each way.
fn tile_position(group: u32, item: u32) -> vec3<u32> {
    if args.tiled == 0u {
        return vector_position(group * GROUP + item);
    }
    let tiles = (vec2(args.rows, args.columns) + 31u) / 32u;
    let band = group / tiles.y;
    let outer = band / tiles.x;
    return vec3(outer, (band - outer * tiles.x) * 32u + item / 8u, (group - band * tiles.y) * 32u + item % 8u * 4u);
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
