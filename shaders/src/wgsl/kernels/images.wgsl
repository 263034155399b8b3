// A convolution as a product for each group. The rows are the filters, and the columns are the positions of image
// after image, each padded to whole vectors. The results' outer axes end with the `args.images`.

fn image_columns() -> u32 {
    return divide_up(args.columns, 4u) * 4u;
}

fn product_shape() -> vec3<u32> {
    return vec3(args.outer / args.images, args.rows, args.images * image_columns());
}

fn result_position(at: vec3<u32>) -> vec3<u32> {
    return vec3(at.x * args.images + at.z / image_columns(), at.y, at.z % image_columns());
}
