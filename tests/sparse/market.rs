//! Matrix Market files.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use twinsor::sparse::{load_matrix_market, save_matrix_market};

use super::*;

fn load(bytes: impl AsRef<[u8]>, dtype: DType) -> Result<Csr> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    load_matrix_market(&file, dtype, &Device::cpu())
}

/// The file whose banner ends with the first line of `rest`.
fn parse(rest: &str) -> Result<Csr> {
    load(format!("%%MatrixMarket matrix {rest}"), DType::F64)
}

#[test]
fn every_form_is_read() -> Result<()> {
    for (text, expected) in [
        ("coordinate real general\n2 2 3\n2 1 .5\n1 2 -1e1\n2 1 2\n", [0.0, -10.0, 2.5, 0.0]),
        ("coordinate integer symmetric\n2 2 2\n1 1 3\n2 1 +4\n", [3.0, 4.0, 4.0, 0.0]),
        ("coordinate real symmetric\n2 2 2\n1 2 4\n2 2 3\n", [0.0, 4.0, 4.0, 3.0]),
        ("coordinate real hermitian\n2 2 1\n2 1 4\n", [0.0, 4.0, 4.0, 0.0]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 4\n", [0.0, -4.0, 4.0, 0.0]),
        ("coordinate pattern general\n2 2 2\n1 2\n2 2\n", [0.0, 1.0, 0.0, 1.0]),
        ("coordinate pattern symmetric\n2 2 1\n2 1\n", [0.0, 1.0, 1.0, 0.0]),
        ("coordinate double general\n2 2 0\n", [0.0; 4]),
        ("coordinate real general\n2 2 1\n1.0e+00 2. 1.5D+01", [0.0, 15.0, 0.0, 0.0]),
        ("array real general\n2 2\n1\n2\n0\n4\n", [1.0, 0.0, 2.0, 4.0]),
        ("array integer symmetric\n2 2\n1\n2\n3\n", [1.0, 2.0, 2.0, 3.0]),
        ("array real skew-symmetric\n2 2\n5\n", [0.0, -5.0, 5.0, 0.0]),
    ] {
        assert_eq!(reals(&parse(text)?.to_dense()?), expected, "{text}");
    }
    let tall = parse("array real general\n3 2\n1\n2\n3\n4\n0\n6\n")?;
    assert_eq!((reals(&tall.to_dense()?), tall.nnz()), (vec![1.0, 4.0, 2.0, 0.0, 3.0, 6.0], 5));
    Ok(())
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() -> Result<()> {
    let messy =
        b"\xEF\xBB\xBF\r\n%%MATRIXMARKET  Matrix COORDINATE Real General \r\n% M\xFCller\r\n\r\n\
        %\r\n  2\t2 2\r\n\r\n1 1 1.5E0 % first\r\n% between\r\n\t2   1\t-2 \r\n\r\n% end";
    assert_eq!(load(messy, DType::F32)?.to_dense()?.to_vec::<f32>()?, [1.5, 0.0, -2.0, 0.0]);
    Ok(())
}

#[test]
fn a_short_or_malformed_file_is_refused_with_its_line() {
    for (rest, cause) in [
        ("% nothing\n", "line 2: the file ends before the line of sizes"),
        ("2 2\n", "line 2: expected the numbers of rows, columns and entries"),
        ("2 -2 1\n", "line 2: `-2` is no whole number"),
        ("2 2 3\n1 1 1\n\n2 2 1\n", "line 5: the file ends after 2 of the 3 entries that line 2"),
        ("2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more than the 1 entries"),
        ("2 2 1\n1 1\n", "line 3: expected a row, a column and a value"),
        ("2 2 1\n1 1 1 1\n", "line 3: expected a row, a column and a value"),
        ("2 2 1\n1,1,1\n", "with spaces between, not `1,1,1`"),
        ("2 2 1\n0 1 1\n", "line 3: the row `0` is not one of those from 1 to 2"),
        ("2 2 1\n1 3 1\n", "line 3: the column `3` is not one of those from 1 to 2"),
        ("2 2 1\n1.5 1 1\n", "line 3: `1.5` is no whole number"),
        ("2 2 1\n1 1 1,5\n", "line 3: `1,5` is no number"),
        ("2 2 1\n1 1 1e999\n", "line 3: `1e999` is too large for f64"),
        ("2 99999999999999999999999 1\n", "line 2: the size `99999999999999999999999` is above"),
        ("2 2 2000000000\n1 1 1\n", "line 3: the file ends after 1 of the 2000000000"),
        ("2000000000 2 1\n1 1 1\n", "line 2: 2000000000 rows are more than the 16777232"),
    ] {
        assert_refused(parse(&format!("coordinate real general\n{rest}")), cause);
    }
    for (rest, cause) in [
        ("coordinate complex general\n1 1 0\n", "line 1: the matrix is complex"),
        ("coordinate real lower\n", "line 1: the banner says `lower`"),
        ("array pattern general\n", "line 1: the banner says `pattern`"),
        ("coordinate real\n", "line 1: expected a banner"),
        ("coordinate real symmetric\n2 3 0\n", "line 2: a matrix of [2, 3] can have no symmetry"),
        ("coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "line 3: this entry's mirror image"),
        ("coordinate real skew-symmetric\n2 2 1\n1 1 1\n", "line 3: a skew-symmetric matrix"),
        ("array real general\n2 2\n1 2\n3 4\n", "line 3: expected one value"),
        ("array real general\n2000000000 2000000000\n1\n", "line 3: the file ends after 1 of"),
    ] {
        assert_refused(parse(rest), cause);
    }
    let large = "%%MatrixMarket matrix array real general\n1 1\n1e39\n";
    assert_refused(load(large, DType::F32), "line 3: `1e39` is too large for f32");
    assert_refused(load(large, DType::I32), "f32 or f64");
    assert_refused(load("", DType::F64), "line 1: the file is empty");
    assert_refused(load(b"\xFF\xFE%\0%\0M\0", DType::F64), "must be text in ASCII or UTF-8");
    assert_refused(load("BZh91AY&SY", DType::F64), "is compressed with bzip2: unpack it first");
    assert_refused(load(vec![b'x'; 2 << 20], DType::F64), "line 1: it is longer than");
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().into(), folder.path().join("none.mtx")] {
        assert_refused(load_matrix_market(path, DType::F64, &Device::cpu()), "cannot read");
    }
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(text.as_ref()).unwrap();
    packed.finish().unwrap()
}

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

#[test]
fn a_gzipped_file_is_read_whole_or_refused() -> Result<()> {
    let entries = "1 2 1\n1 2 0.125\n";
    let whole = gzip(format!("{BANNER}{entries}"));
    // Parallel compressors write several members.
    for bytes in [&whole, &[gzip(BANNER), gzip(entries)].concat()] {
        assert_eq!(reals(&load(bytes, DType::F64)?.to_dense()?), [0.0, 0.125]);
    }
    for length in 2..whole.len() {
        assert_refused(load(&whole[..length], DType::F64), "truncated or damaged");
    }
    let mut damaged = whole.clone();
    damaged[whole.len() - 8] ^= 1;
    assert_refused(load(damaged, DType::F64), "truncated or damaged");
    let tar = [&[0; 257][..], b"ustar\0", &[0; 249], BANNER.as_bytes()].concat();
    assert_refused(load(gzip(tar), DType::F64), "is a tar archive: unpack it first");
    Ok(())
}

/// Each file stands for 4 GB of text.
#[test]
fn a_file_that_inflates_without_end_is_refused() {
    for line in ["% ", " ", "1 1 1"] {
        let block = gzip(format!("{line:1000}\n").repeat(1000));
        let bytes = [gzip(format!("{BANNER}1 1 2000000000\n")), block.repeat(4000)].concat();
        assert_refused(load(bytes, DType::F64), "inflates to over 100 times its size");
    }
}

#[test]
fn a_name_that_ends_in_gz_is_saved_compressed() -> Result<()> {
    let (folder, a) = (tempfile::tempdir().unwrap(), Triplets::grid(5, 0.1).on_cpu());
    let path = folder.path().join("a.mtx.gz");
    save_matrix_market(&path, &a)?;
    assert!(fs::read(&path).unwrap().starts_with(b"\x1F\x8B"));
    let again = load_matrix_market(&path, a.values().dtype(), a.device())?;
    assert!(again.to_dense()?.equal(&a.to_dense()?)?);
    Ok(())
}

#[test]
fn what_is_saved_reads_back_exactly() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    let mut matrix = Triplets::grid(40, 0.1);
    matrix.entries.extend([(5, 900, 1e-310), (6, 900, 0.0), (7, 900, f64::NEG_INFINITY)]);
    for dtype in [DType::F32, DType::F64] {
        let a = matrix.on(dtype, &Device::cpu())?;
        save_matrix_market(&path, &a)?;
        let again = load_matrix_market(&path, dtype, a.device())?;
        for part in [Csr::row_offsets, Csr::column_indices, Csr::values] {
            assert!(part(&again).equal(part(&a))?);
        }
    }
    save_matrix_market(&path, &Csr::from_triplets([(1, 2, -0.5)], [2, 3], &Device::cpu())?)?;
    let text = "%%MatrixMarket matrix coordinate real general\n2 3 1\n2 3 -0.5\n";
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    assert_refused(save_matrix_market(path.join("b.mtx"), &matrix.on_cpu()), "cannot write");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[test]
fn complex_matrices_load_and_save() -> Result<()> {
    use twinsor::sparse::{load_matrix_market_complex, save_matrix_market_complex};
    let (folder, cpu) = (tempfile::tempdir().unwrap(), &Device::cpu());
    let path = folder.path().join("complex.mtx");
    for body in [
        "coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 2 -3",
        "array complex hermitian\n2 2\n1 0\n2 -3\n0 0",
    ] {
        std::fs::write(&path, format!("%%MatrixMarket matrix {body}")).unwrap();
        for _ in 0..2 {
            assert_refused(
                load_matrix_market(&path, DType::F64, cpu),
                "use `load_matrix_market_complex`",
            );
            let [real, imag] = load_matrix_market_complex(&path, DType::F64, cpu)?;
            let (real, imag) = (real.to_dense()?, imag.to_dense()?);
            assert_eq!([reals(&real), reals(&imag)], [[1.0, 2.0, 2.0, 0.0], [0.0, 3.0, -3.0, 0.0]]);
            save_matrix_market_complex(
                &path,
                [&Csr::from_dense(&real)?, &Csr::from_dense(&imag)?],
            )?;
        }
    }
    Ok(())
}
