//! NumPy's `.npy`, alone or in an `.npz`. Its header is a Python literal of three known keys, so no evaluator is needed.

use std::sync::Arc;

use super::archive::Members;
use super::array::Array;
use super::element::Element;
use super::region::Region;
use super::shape::{count, row_major_strides};
use crate::{Fault, limits};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The arrays of an `.npz`.
pub(super) fn archived(members: Members, whole: &[u8]) -> Result<Vec<(String, Array)>, Fault> {
    let arrays = members.into_iter().filter_map(|(name, region)| Some((name.strip_suffix(".npy")?.to_owned(), region)));
    arrays.map(|(name, region)| Ok((name, array(region, whole)?))).collect()
}

/// The array that fills `region` of the `whole` file.
pub(crate) fn array(region: Arc<Region>, whole: &[u8]) -> Result<Array, Fault> {
    let cut_short = || Fault::damaged("a NumPy header is cut short");
    let (first, len) = match region.head(whole, 12)?.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        Some([4..=255, ..]) => return Err(Fault::damaged("its NumPy format is newer than version 3")),
        _ => return Err(cut_short()),
    };
    limits::NPY_HEADER_BYTES.check(len)?;
    let head = region.head(whole, first + len)?;
    let header = String::from_utf8_lossy(head.get(first..first + len).ok_or_else(cut_short)?).replace('"', "'");
    let (descriptor, is_fortran, shape) =
        parse(&header).ok_or_else(|| Fault::damaged("a NumPy header lacks its descr, fortran_order or shape"))?;

    laid_out(descriptor, is_fortran, shape, (region, first + len))
}

/// The array that fills a region from a byte on, as NumPy describes it.
pub(super) fn laid_out(
    descriptor: &str,
    is_fortran: bool,
    shape: Vec<usize>,
    (region, start): (Arc<Region>, usize),
) -> Result<Array, Fault> {
    let element = element(descriptor);
    if let Element::Other(_) = element {
        return Array::without_bytes(element, shape, &region.file);
    }
    let reversed = |values: &[usize]| values.iter().rev().copied().collect::<Vec<_>>();
    let strides = if is_fortran { reversed(&row_major_strides(&reversed(&shape))) } else { row_major_strides(&shape) };
    let array = Array::new(element, (shape, strides), (region, start))?;
    match array.region.len().saturating_sub(start + count(&array.shape) * array.element.size()) {
        0 => Ok(Array { is_big_endian: descriptor.starts_with('>'), ..array }),
        trailing => Err(Fault::TrailingBytes(trailing)),
    }
}

/// A structured type's descriptor comes back empty.
fn parse(header: &str) -> Option<(&str, bool, Vec<usize>)> {
    let value =
        |key: &str| Some(header.rsplit_once(&format!("'{key}'"))?.1.trim_start().strip_prefix(':')?.trim_start());
    let descriptor = match value("descr")?.strip_prefix('\'') {
        Some(rest) => rest.split_once('\'')?.0,
        None => "",
    };
    let order = value("fortran_order")?;
    let is_fortran = order.starts_with("True").then_some(true).or(order.starts_with("False").then_some(false))?;
    let lengths = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    // Python 2 wrote an L after a long integer.
    let shape = lengths.filter(|len| !len.is_empty()).map(|len| len.trim_end_matches('L').parse().ok());
    Some((descriptor, is_fortran, shape.take(limits::AXES.most + 1).collect::<Option<_>>()?))
}

fn element(descriptor: &str) -> Element {
    let mut rest = descriptor.trim_start_matches(['<', '>', '|', '=']).chars();
    match (rest.next(), rest.as_str().parse::<u16>().map(usize::from)) {
        (Some('f'), Ok(2)) => Element::F16,
        (Some('f'), Ok(4)) => Element::F32,
        (Some('f'), Ok(8)) => Element::F64,
        (Some('b'), Ok(1)) => Element::Bool,
        (Some(kind @ ('i' | 'u')), Ok(size @ (1 | 2 | 4 | 8))) => Element::Integer { size, is_signed: kind == 'i' },
        // NumPy has no bf16, so JAX's is saved as two bytes of nothing in particular.
        (Some('V'), Ok(2)) => Element::Integer { size: 2, is_signed: false },
        (Some('U'), Ok(len @ 1..)) => Element::Text { size: 4 * len, is_wide: true },
        (Some('S'), Ok(size @ 1..)) => Element::Text { size, is_wide: false },
        // NumPy counts bytes, so its "f16" is no half-precision float.
        (Some('f'), Ok(size @ (12 | 16))) => Element::Other(format!("long double (float{})", 8 * size)),
        (Some('c'), Ok(size)) => Element::Other(format!("complex{}", 8 * size)),
        (Some('V'), Ok(size)) => Element::Other(format!("untyped values of {} bits", 8 * size)),
        (Some('M'), _) => Element::Other("datetime64".into()),
        (Some('m'), _) => Element::Other("timedelta64".into()),
        (Some('O'), _) => Element::Other("pickled objects".into()),
        (None, _) => Element::Other("structured records".into()),
        _ => Element::Other(descriptor.chars().take(16).collect()),
    }
}
