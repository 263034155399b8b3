//! Convolutions, pools and patches.

use twinsor::{
    AvgPoolOptions, ConvOptions, ConvTransposeOptions, MaxPoolOptions, MaxUnpoolOptions, Padding,
    PatchOptions, PerAxis, Tensor,
};

use super::Given;
use crate::args::{Args, Outcome};

/// Calls the method for one, two or three spatial axes that the op's name ends in.
macro_rules! by_axes {
    ($op:expr, $args:expr, [$one:ident, $two:ident, $three:ident] $arguments:tt) => {
        match (&$op[$op.len() - 2..], $args.tensor("input")?) {
            ("1d", x) => x.$one $arguments?,
            ("2d", x) => x.$two $arguments?,
            (_, x) => x.$three $arguments?,
        }
    };
}

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let sizes = |name| args.optional::<PerAxis>(name);
    let (kernel, output) =
        (|| args.get::<PerAxis>("kernel_size"), || args.get::<PerAxis>("output_size"));
    let family = ["1d", "2d", "3d"].iter().find_map(|axes| op.strip_suffix(axes));
    let result = match family.unwrap_or(op) {
        "F.conv" => {
            let (weight, bias, options) =
                (args.tensor("weight")?, args.optional("bias")?, conv_options(args)?);
            by_axes!(op, args, [conv1d, conv2d, conv3d](&weight, bias.as_ref(), options))
        }
        "F.conv_transpose" => {
            let (weight, bias) = (args.tensor("weight")?, args.optional("bias")?);
            let options = ConvTransposeOptions::default()
                .given(sizes("stride")?, ConvTransposeOptions::stride)
                .given(sizes("padding")?, ConvTransposeOptions::padding)
                .given(sizes("output_padding")?, ConvTransposeOptions::output_padding)
                .given(sizes("dilation")?, ConvTransposeOptions::dilation)
                .given(args.optional("groups")?, ConvTransposeOptions::groups);
            by_axes!(
                op,
                args,
                [conv_transpose1d, conv_transpose2d, conv_transpose3d](
                    &weight,
                    bias.as_ref(),
                    options
                )
            )
        }
        "F.avg_pool" => {
            let options = AvgPoolOptions::default()
                .given(sizes("stride")?, AvgPoolOptions::stride)
                .given(sizes("padding")?, AvgPoolOptions::padding)
                .given(args.optional("ceil_mode")?, AvgPoolOptions::ceil_mode)
                .given(args.optional("count_include_pad")?, AvgPoolOptions::count_include_pad)
                .given(args.optional("divisor_override")?, AvgPoolOptions::divisor_override);
            by_axes!(op, args, [avg_pool1d, avg_pool2d, avg_pool3d](kernel()?, options))
        }
        "F.max_pool" => {
            let options = MaxPoolOptions::default()
                .given(sizes("stride")?, MaxPoolOptions::stride)
                .given(sizes("padding")?, MaxPoolOptions::padding)
                .given(sizes("dilation")?, MaxPoolOptions::dilation)
                .given(args.optional("ceil_mode")?, MaxPoolOptions::ceil_mode);
            if args.or("return_indices", false)? {
                let both = by_axes!(
                    op,
                    args,
                    [max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices](
                        kernel()?,
                        options
                    )
                );
                return Ok(vec![both.0, both.1]);
            }
            by_axes!(op, args, [max_pool1d, max_pool2d, max_pool3d](kernel()?, options))
        }
        "F.max_unpool" => {
            let indices = args.tensor("indices")?;
            let options = MaxUnpoolOptions::default()
                .given(sizes("stride")?, MaxUnpoolOptions::stride)
                .given(sizes("padding")?, MaxUnpoolOptions::padding)
                .given(sizes("output_size")?, MaxUnpoolOptions::output_size);
            by_axes!(
                op,
                args,
                [max_unpool1d, max_unpool2d, max_unpool3d](&indices, kernel()?, options)
            )
        }
        "F.adaptive_avg_pool" => {
            by_axes!(
                op,
                args,
                [adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d](output()?)
            )
        }
        "F.adaptive_max_pool" if args.or("return_indices", false)? => {
            let both = by_axes!(
                op,
                args,
                [
                    adaptive_max_pool1d_with_indices,
                    adaptive_max_pool2d_with_indices,
                    adaptive_max_pool3d_with_indices
                ](output()?)
            );
            return Ok(vec![both.0, both.1]);
        }
        "F.adaptive_max_pool" => {
            by_axes!(
                op,
                args,
                [adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d](output()?)
            )
        }
        "F.unfold" => args.tensor("input")?.im2col(kernel()?, patch_options(args)?)?,
        "F.fold" => args.tensor("input")?.col2im(output()?, kernel()?, patch_options(args)?)?,
        _ => return super::resampling::run(op, args),
    };
    Ok(vec![result])
}

pub fn conv_options(args: &Args<'_>) -> Outcome<ConvOptions> {
    Ok(ConvOptions::default()
        .given(args.optional::<PerAxis>("stride")?, ConvOptions::stride)
        .given(args.optional::<Padding>("padding")?, ConvOptions::padding)
        .given(args.optional::<PerAxis>("dilation")?, ConvOptions::dilation)
        .given(args.optional("groups")?, ConvOptions::groups))
}

fn patch_options(args: &Args<'_>) -> Outcome<PatchOptions> {
    Ok(PatchOptions::default()
        .given(args.optional::<PerAxis>("stride")?, PatchOptions::stride)
        .given(args.optional::<Padding>("padding")?, PatchOptions::padding)
        .given(args.optional::<PerAxis>("dilation")?, PatchOptions::dilation))
}
