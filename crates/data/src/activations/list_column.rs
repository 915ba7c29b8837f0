//! Decoding a Parquet column of lists.

use std::io::Write;

use memmap2::Mmap;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use super::shape::{count, row_major_strides};
use super::spool::spooled;
use super::{Bytes, Element};
use crate::parquet_file::{ParquetColumn, ParquetFile};
use crate::{Fault, limits};

/// About how many values are decoded at a time.
const BATCH_VALUES: usize = 1 << 18;

/// A column of lists, or of lists of lists. It is decoded only if its values are needed.
#[derive(Debug)]
pub(super) struct ListColumn {
    name: String,
    leaf: usize,
    pub element: Element,
    /// The definition level of a value that is not null.
    defined_level: i16,
    /// The number of rows, and then the lengths of the first row's lists.
    pub shape: Vec<usize>,
}

fn element_of(leaf: &ColumnDescriptor) -> Option<Element> {
    match leaf.physical_type() {
        Physical::FLOAT => Some(Element::F32),
        Physical::DOUBLE => Some(Element::F64),
        Physical::BOOLEAN => Some(Element::Bool),
        Physical::INT32 => Some(Element::Integer { size: 4, is_signed: true }),
        Physical::INT64 => Some(Element::Integer { size: 8, is_signed: true }),
        _ => (leaf.logical_type_ref() == Some(&LogicalType::Float16)).then_some(Element::F16),
    }
}

/// The lengths of a list, of its first item, and so on. `None` if there are records in it.
fn lengths(field: &Field) -> Option<Vec<usize>> {
    match field {
        Field::ListInternal(list) => {
            let inner = list.elements().first().map_or(Some(Vec::new()), lengths)?;
            Some([vec![list.len()], inner].concat())
        }
        Field::Group(_) | Field::MapInternal(_) => None,
        _ => Some(Vec::new()),
    }
}

impl ListColumn {
    pub fn of(parquet: &ParquetFile, column: &ParquetColumn) -> Result<Option<Self>, Fault> {
        let [(leaf, described)] = &column.leaves[..] else { return Ok(None) };
        let depth = described.max_rep_level() as usize;
        let Some(element) = element_of(described).filter(|_| depth > 0) else { return Ok(None) };
        let first_cell = match parquet.first_cell(column) {
            Err(Fault::ParquetColumn(_)) => return Ok(None),
            read => read?,
        };
        let Some(lengths) = lengths(&first_cell) else { return Ok(None) };
        let mut shape = [vec![parquet.row_count()], lengths].concat();
        shape.resize(1 + depth, 0);
        let defined_level = described.max_def_level();
        Ok(Some(Self { name: column.name().into(), leaf: *leaf, element, defined_level, shape }))
    }

    /// Whether it has as many values as its shape says. Decoding checks each row.
    pub fn is_even(&self, parquet: &ParquetFile) -> bool {
        let chunks = parquet.row_groups().iter().map(|group| group.column(self.leaf).num_values() as usize);
        chunks.fold(0, usize::saturating_add) == count(&self.shape)
    }

    pub fn byte_count(&self) -> usize {
        count(&self.shape).saturating_mul(self.element.size())
    }

    /// Its values in row-major order, from the `whole` file.
    pub fn decode(&self, whole: Bytes) -> Result<Mmap, Fault> {
        let decoded = ParquetFile::with(whole, |parquet| {
            spooled(|out| {
                let mut rows_done = 0;
                for group in 0..parquet.row_groups().len() {
                    match parquet.leaf_reader(group, self.leaf)? {
                        ColumnReader::BoolColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        ColumnReader::Int32ColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        ColumnReader::Int64ColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        ColumnReader::FloatColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        ColumnReader::DoubleColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        ColumnReader::FixedLenByteArrayColumnReader(reader) => self.copy(reader, &mut rows_done, out),
                        _ => Err(Fault::damaged("a column is not of the type in its schema")),
                    }?;
                }
                Ok(())
            })
        })?;
        if decoded.len() != self.byte_count() {
            return Err(Fault::damaged(format!("column {:?} is not the size that it claims", self.name)));
        }
        Ok(decoded)
    }

    /// A value's repetition level is the outermost axis on which it begins a new item, with 0 for the row.
    fn copy<T: DataType>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        rows_done: &mut usize,
        out: &mut dyn Write,
    ) -> Result<(), Fault> {
        let (strides, row_len) = (row_major_strides(&self.shape), count(&self.shape[1..]));
        let level = |place: usize| strides.iter().take_while(|&&stride| !place.is_multiple_of(stride)).count() as i16;
        limits::CELLS.check(row_len)?;
        let even_row: Vec<i16> = (0..row_len).map(level).collect();
        loop {
            let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let batch = BATCH_VALUES.div_ceil(row_len);
            reader.read_records(batch, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            if repetitions.is_empty() {
                return Ok(());
            }
            let mut place = 0;
            for row in repetitions.chunk_by(|_, &next| next != 0) {
                let has_null = definitions[place..][..row.len()].iter().any(|&level| level != self.defined_level);
                if row != even_row || has_null {
                    return Err(Fault::UnevenList { column: self.name.clone(), row: *rows_done });
                }
                place += row.len();
                *rows_done += 1;
            }
            values.iter().try_for_each(|value| out.write_all(value.as_bytes())).map_err(Fault::NoScratch)?;
        }
    }
}
