//! The ops of object detectors.

use twinsor::detection::{self, BoxCoding, PriorOptions, SelectOptions};
use twinsor::{DType, LpPoolOptions, Tensor};

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let (x, references) = (|| args.tensor("input"), || args.tensor("references"));
    let coding = BoxCoding::default().weights([10.0, 10.0, 5.0, 5.0]);
    let options = SelectOptions::default().iou_threshold(0.3);
    Ok(Some(match op {
        "roi_pool" => {
            let size = args.get::<[usize; 2]>("output_size")?;
            vec![x()?.roi_pool(&args.tensor("boxes")?, size, args.get("spatial_scale")?)?]
        }
        "F.lp_pool2d" => {
            let options = LpPoolOptions::default().stride(args.get::<usize>("stride")?);
            vec![x()?.lp_pool2d(
                args.get::<f64>("norm_type")?,
                args.get::<usize>("kernel_size")?,
                options,
            )?]
        }
        "space_to_depth" => {
            let factor = args.get("factor")?;
            // There and back, and there again.
            vec![x()?.space_to_depth(factor)?.depth_to_space(factor)?.space_to_depth(factor)?]
        }
        "encode_boxes" => vec![detection::encode_boxes(&x()?, &references()?, coding)?],
        "decode_boxes" => {
            let coding = coding.inclusive(args.or("inclusive", false)?);
            vec![detection::decode_boxes(&x()?, &references()?, coding)?]
        }
        "clip_boxes" => vec![detection::clip_boxes(&args.tensor("boxes")?, args.get("size")?)?],
        "anchors" => vec![detection::anchors(&x()?, args.get("grid")?, args.get("stride")?)?],
        "prior_boxes" => {
            let (sizes, ratio) = (args.get::<[f64; 2]>("sizes")?, args.get::<f64>("ratio")?);
            let (image, ratios) = ([args.get("side")?; 2], [ratio, 1.0 / ratio]);
            let options = PriorOptions::default().max_sizes(&sizes[1..]).aspect_ratios(&ratios);
            vec![detection::prior_boxes(
                args.get("grid")?,
                image,
                &sizes[..1],
                options,
                DType::F32,
                args.device,
            )?]
        }
        "select_boxes" => {
            let options = options.score_threshold(args.get("threshold")?).limit(args.get("limit")?);
            let found = detection::select(&x()?, &args.tensor("scores")?, options)?;
            vec![found.boxes, found.scores, found.classes]
        }
        "proposals" => {
            let options = options.candidates(18).limit(7).min_size(args.get("min_size")?);
            let (scores, anchors) = (args.tensor("scores")?, args.tensor("anchors")?);
            let found = detection::proposals(&scores, &x()?, &anchors, [12, 15], coding, options)?;
            vec![found.boxes, found.scores]
        }
        _ => return Ok(None),
    }))
}
