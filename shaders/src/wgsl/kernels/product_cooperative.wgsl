// Products of f16 matrices on the device's matrix units, summed in f32.
//
// A group computes a tile of 128 x 128. Each of its eight subgroups of 32 computes 4 x 2 fragments
// of 16 x 16. The operands pass through workgroup memory in K tiles: see packed_k_tile.wgsl.

const TILE_K = 32u;
const TILE = 128u;

alias Left = coop_mat16x16<f16, A>;
alias Right = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;

// A fragment for each subgroup, on its way to the epilogue.
var<workgroup> finished: array<f32, 8u * 256u>;

fn left_fragment(stage: u32, k: u32, row: u32) -> Left {
    if K_MAJOR_lhs == 1u {
        return coopLoadT<Left>(&k_tiles_lhs[slot_lhs(stage, k, row)], PITCH_lhs);
    }
    return coopLoad<Left>(&k_tiles_lhs[slot_lhs(stage, k, row)], PITCH_lhs);
}

fn right_fragment(stage: u32, k: u32, column: u32) -> Right {
    if K_MAJOR_rhs == 1u {
        return coopLoad<Right>(&k_tiles_rhs[slot_rhs(stage, k, column)], PITCH_rhs);
    }
    return coopLoadT<Right>(&k_tiles_rhs[slot_rhs(stage, k, column)], PITCH_rhs);
}

// Stores the epilogue of the fragment whose first result is at `corner`.
fn finish_fragment(sums: Sums, corner: vec3<u32>, item: u32) {
    let start = item / 32u * 256u;
    workgroupBarrier();
    coopStoreT(sums, &finished[start], 16u);
    workgroupBarrier();
    for (var vector = item % 32u; vector < 64u; vector += 32u) {
        let at = corner + vec3(0u, vector / 4u, vector % 4u * 4u);
        if at.y < args.rows && at.z < args.columns {
            let i = start + vector * 4u;
            let values = vec4(finished[i], finished[i + 1u], finished[i + 2u], finished[i + 3u]);
            let count = vector_length(at.z);
            store_results(at, count, evaluate(load_inputs(at, count), values));
        }
    }
}

fn run(group: u32, item: u32) {
    let tiles = (vec2(args.rows, args.columns) + TILE - 1u) / TILE;
    let outer = group / tiles.y / tiles.x;
    let corner = vec2(group / tiles.y % tiles.x, group % tiles.y) * TILE;
    let own = vec2(item / 128u * 64u, item / 32u % 4u * 32u);
    let range = k_range(outer);
    var sums: array<Sums, 8>;

    let left_tile = vec3(outer, corner.x, args.rows);
    let right_tile = vec3(outer, corner.y, args.columns);
    var next_left = fetch_k_tile_lhs(item, left_tile, range);
    var next_right = fetch_k_tile_rhs(item, right_tile, range);
    var stage = 0u;
    for (var done = range.x + TILE_K; done < range.y + TILE_K; done += TILE_K) {
        store_tile_lhs(next_left, item, stage);
        store_tile_rhs(next_right, item, stage);
        workgroupBarrier();
        next_left = fetch_k_tile_lhs(item, left_tile, vec2(done, range.y));
        next_right = fetch_k_tile_rhs(item, right_tile, vec2(done, range.y));

        @unroll for (var half = 0u; half < 2u; half++) {
            let first = right_fragment(stage, half * 16u, own.y);
            let second = right_fragment(stage, half * 16u, own.y + 16u);
            @unroll for (var i = 0u; i < 4u; i++) {
                let left = left_fragment(stage, half * 16u, own.x + i * 16u);
                sums[2u * i] = coopMultiplyAdd(left, first, sums[2u * i]);
                sums[2u * i + 1u] = coopMultiplyAdd(left, second, sums[2u * i + 1u]);
            }
        }
        stage ^= 1u;
    }

    @unroll for (var i = 0u; i < 8u; i++) {
        finish_fragment(sums[i], vec3(outer, corner + own + vec2(i / 2u, i % 2u) * 16u), item);
    }
}
