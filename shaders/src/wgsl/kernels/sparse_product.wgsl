// A sparse matrix times a dense one, straight from memory.
//
// A team of 2^`args.team` neighbouring invocations takes one vector of the result. Its members take turns
// along the entries of the row, which are few, and their sums are then added in a tree.
//
// `offsets` has each row's beginning, and then its end. The other operands
// stand at entry 0 and at row 0 of the dense matrix, and are indexed from there.

var<workgroup> partial: array<vec4<VALUE>, GROUP>;

fn run(group: u32, item: u32) {
    let size = 1u << args.team;
    let member = item & (size - 1u);
    let task = group * (GROUP >> args.team) + (item >> args.team);
    let vectors = divide_up(args.columns, 4u);
    let at = vec3(0u, task / vectors, task % vectors * 4u);
    let count = vector_length(at.z);

    var sum = vec4<VALUE>();
    if at.y < args.rows {
        let end = u32(read_offsets(address_offsets(at) + 1u));
        for (var entry = u32(load_offsets(at)) + member; entry < end; entry += size) {
            let index = u32(read_indices(address_indices(at) + entry));
            let value = read_values(address_values(at) + entry * args.value_stride);
            sum += value * read4_dense(address_dense(at) + index * args.dense_stride, stride_dense(), count);
        }
    }
    for (var reach = size / 2u; reach > 0u; reach /= 2u) {
        partial[item] = sum;
        workgroupBarrier();
        if member < reach {
            sum += partial[item + reach];
        }
        workgroupBarrier();
    }
    if at.y < args.rows && member == 0u {
        store4_output(at, count, sum);
    }
}
