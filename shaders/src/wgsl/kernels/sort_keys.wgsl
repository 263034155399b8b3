// What a sort orders by: the keys of `input`, where `args.flip` has every bit set for a descending sort, or if OF_INDICES
// is 1 the checked `indices`.

fn key_at(at: vec3<u32>) -> KEY {
    @if OF_INDICES {
        return KEY(checked_index(at));
    } @else {
        return order_VALUE(load_input(at)) ^ KEY(i32(args.flip));
    }
}
