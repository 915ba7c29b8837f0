//! The columns of a Parquet file as arrays. A column of equally long lists of floats is a layer.

use std::sync::Arc;

use super::list_column::ListColumn;
use super::region::{Packing, Region};
use super::shape::row_major_strides;
use super::{Array, Bytes};
use crate::file::InputFile;
use crate::parquet_file::{ParquetColumn, ParquetFile, cell};
use crate::{Fault, limits};

pub(super) fn arrays(file: &Arc<InputFile>, whole: &Bytes) -> Result<Vec<(String, Array)>, Fault> {
    ParquetFile::with(whole.clone(), |parquet| {
        let array = |column: &ParquetColumn| match ListColumn::of(parquet, column)? {
            Some(lists) if lists.is_even(parquet) => {
                limits::INFLATED_BYTES.check(lists.byte_count())?;
                let (element, layout) = (lists.element.clone(), (lists.shape.clone(), row_major_strides(&lists.shape)));
                Array::new(element, layout, (Region::new(file, 0..whole.len(), Packing::Parquet(lists)), 0))
            }
            Some(_) => Array::unreadable("Parquet lists that are null or differ in length", file),
            None if column.is_plain() => {
                parquet.check_size(std::slice::from_ref(column))?;
                match parquet.read::<_, Vec<String>>(column, cell) {
                    Ok(cells) => Array::of_cells(cells, file),
                    Err(_) => Array::unreadable("a Parquet column that cannot be decoded", file),
                }
            }
            None => Array::unreadable("Parquet records, or lists of other things than numbers", file),
        };
        parquet.columns().iter().map(|column| Ok((column.name().to_owned(), array(column)?))).collect()
    })
}
