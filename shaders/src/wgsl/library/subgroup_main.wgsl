// The entry point of a kernel that declares NEEDS_SUBGROUP_ORDER, on a device with subgroups. Each SUBGROUP
// consecutive items are then one subgroup, which `local_invocation_index` does not promise.

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let group = id.y * grid.x + id.x;
    if group < args.groups {
        run(group, subgroup * SUBGROUP + lane);
    }
}
