// Several maps of any shapes in one launch (horizontal fusion), for a concatenation or an optimiser.
//
// The work-items are shared out among the maps in order, and those of a map go on as in map.cl.
//
// From the prelude: MAPS, their number; STEPS; and `run_maps`, which printer/batch.rs describes.

typedef struct { share_t shares[MAPS]; batch_args_t batch; } args_t;

KERNEL map_batch(const args_t args FUSED_BUFFERS(memory)) {
    const batch_t batch = FUSED_OPERANDS(memory, args.batch);
    run_maps(&batch, args.shares, get_global_id(0));
}
