// What the two kernels of a radix sort's pass share. A group takes a tile of a row. The pass orders by the byte of each key
// that starts at bit `args.shift`, once `args.sign` has flipped the bit that makes a key negative.

const DIGITS = 256u;
const TILE = GROUP * EACH;

fn digit_of(key: i32) -> u32 {
    return ((u32(key) ^ args.sign) >> args.shift) % DIGITS;
}

// The first element of a group's tile.
fn tile_start(group: u32) -> vec3<u32> {
    let tiles = divide_up(args.columns, TILE);
    return vec3(group / tiles, 0u, group % tiles * TILE);
}

// The element in a slot of the tile, or the last one of the row.
fn element_of(start: vec3<u32>, slot: u32) -> vec3<u32> {
    return vec3(start.xy, min(start.z + slot, args.columns - 1u));
}

// A row has a count for each tile of each digit, in the order that the sorted elements take.
fn count_column(start: vec3<u32>, digit: u32) -> u32 {
    return digit * divide_up(args.columns, TILE) + start.z / TILE;
}
