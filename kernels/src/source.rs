//! The `.cl` files. They are built into the library, so their `#include`s are resolved here.

macro_rules! files {
    ($folder:literal: $($path:literal)*) => {
        &[$(($path, include_str!(concat!($folder, $path)))),*]
    };
}

/// Paths under `cl/`, each with its text.
const FILES: &[(&str, &str)] = files! { "../cl/":
    "attention_decode.cl" "attention_tensor_cores.cl" "attention_tiles.cl" "cholesky_block.cl"
    "conv_tiles.cl" "fft_tiles.cl" "fft_vectors.cl" "gather.cl" "householder_panel.cl" "lu_panel.cl"
    "lu_register_panel.cl" "lu_swaps.cl" "map.cl" "map_batch.cl" "map_reduce.cl" "map_transposed.cl"
    "matmul_dots.cl" "matmul_hopper.cl" "matmul_panels.cl" "matmul_tiles.cl" "normalize_rows.cl"
    "pack_panels.cl" "pack_patches.cl" "reduce.cl" "scan.cl" "scatter.cl" "softmax.cl"
    "solve_block.cl" "sort_merge.cl" "sort_splits.cl" "sort_tiles.cl" "sparse_blocks.cl"
    "sparse_search.cl" "sparse_vectors.cl" "split_k_sum.cl" "subtract_product.cl"

    "lib/access.cl" "lib/address.cl" "lib/attention.cl" "lib/base.cl" "lib/batch.cl"
    "lib/branchless.cl" "lib/dense.cl" "lib/fold.cl" "lib/fourier/butterfly.cl"
    "lib/fourier/stage.cl" "lib/gemm/im2col_loader.cl" "lib/gemm/loader.cl" "lib/gemm/main_loop.cl"
    "lib/gemm/matmul_args.cl" "lib/gemm/product.cl" "lib/gemm/store_tile.cl" "lib/gemm/tile.cl"
    "lib/indexed.cl" "lib/integer.cl" "lib/merge.cl" "lib/nvidia/accumulators.cl"
    "lib/nvidia/ptx.cl" "lib/nvidia/tile.cl" "lib/panel.cl" "lib/philox.cl" "lib/real.cl"
    "lib/row.cl" "lib/rows.cl" "lib/sparse.cl" "lib/square.cl" "lib/team.cl" "lib/team_fold.cl"
    "lib/team_max_and_sum.cl" "lib/vector.cl" "lib/window.cl"
};

/// The same under `src/`: all that decides how a kernel is specialised and launched.
const PLANNER: &[(&str, &str)] = files! { "./":
    "kernel.rs" "launch.rs" "lib.rs" "source.rs" "traits.rs" "work.rs"

    "plan/attention.rs" "plan/factor.rs" "plan/fft.rs" "plan/indexing.rs" "plan/map.rs"
    "plan/map_reduce.rs" "plan/matmul/conv.rs" "plan/matmul/dots.rs" "plan/matmul/epilogue.rs"
    "plan/matmul/hopper.rs" "plan/matmul/mod.rs" "plan/matmul/panels.rs" "plan/matmul/tiles.rs"
    "plan/mod.rs" "plan/reduce.rs" "plan/rows.rs" "plan/scan.rs" "plan/sort.rs"
    "plan/sparse_product.rs" "printer/batch.rs" "printer/mod.rs" "printer/nodes.rs"
    "printer/passes.rs"
};

/// The text of every kernel and of the planner, for keying what depends on all of them.
pub fn sources<'a>() -> impl Iterator<Item = &'a str> {
    FILES.iter().chain(PLANNER).map(|&(_, text)| -> &'a str { text })
}

/// `text` with each `#include` of one of our files replaced by that file, and without the lines
/// that are only comments, so that editing one does not outdate the cached binaries.
pub(crate) fn expand(text: &str, source: &mut String) {
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let path = line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"'));
        match path.and_then(|path| FILES.iter().find(|(known, _)| *known == path)) {
            Some((_, included)) => expand(included, source),
            None => source.extend([line, "\n"]),
        }
    }
}
