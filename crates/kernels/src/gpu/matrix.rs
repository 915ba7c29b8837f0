//! Matrices in device memory, views of them, and copies between them.

use std::ops::Range;

use cubecl::prelude::*;

use super::{Buffer, Gpu};
use crate::{DeviceError, Matrix, ROW_ALIGNMENT};

/// A batch of row-major matrices of one shape, or a part of one. Clones share their memory.
#[derive(Clone)]
pub struct DeviceMatrix {
    pub(crate) buffer: Buffer,
    pub(super) layout: Layout,
    pub(super) batch: usize,
    /// Whether products take its transpose. Nothing else heeds this.
    pub(super) is_transposed: bool,
    /// If the values are `f16`, what each must be multiplied by. Only products read those.
    pub(super) half_scale: Option<f32>,
}

/// Where a matrix's values lie in its buffer.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
pub(super) struct Layout {
    pub offset: usize,
    pub batch_stride: usize,
    pub stride: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Layout {
    pub fn arg(self) -> LayoutLaunch {
        LayoutLaunch::new(self.offset, self.batch_stride, self.stride, self.rows, self.columns)
    }
}

#[cube]
pub(super) fn place(layout: &Layout, batch: usize, row: usize, column: usize) -> usize {
    layout.offset + batch * layout.batch_stride + row * layout.stride + column
}

impl DeviceMatrix {
    /// All of `buffer` as `[batch, rows, columns]`, with rows that are `stride` apart.
    pub(crate) fn over(buffer: Buffer, [batch, rows, columns]: [usize; 3], stride: usize) -> Self {
        let layout = Layout { offset: 0, batch_stride: rows * stride, stride, rows, columns };
        Self { buffer, layout, batch, is_transposed: false, half_scale: None }
    }

    /// `[rows, columns]`, as stored.
    pub fn shape(&self) -> [usize; 2] {
        [self.layout.rows, self.layout.columns]
    }

    /// The number of matrices.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// Some rows of each matrix.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        let offset = self.layout.offset + rows.start * self.layout.stride;
        Self { layout: Layout { offset, rows: rows.len(), ..self.layout }, ..self.clone() }
    }

    /// Some columns of each matrix.
    pub fn columns(&self, columns: Range<usize>) -> Self {
        let offset = self.layout.offset + columns.start;
        Self { layout: Layout { offset, columns: columns.len(), ..self.layout }, ..self.clone() }
    }

    /// Some matrices of the batch.
    pub fn matrices(&self, matrices: Range<usize>) -> Self {
        let offset = self.layout.offset + matrices.start * self.layout.batch_stride;
        Self { layout: Layout { offset, ..self.layout }, batch: matrices.len(), ..self.clone() }
    }

    /// The transpose, as a factor of a product.
    pub fn t(&self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self.clone() }
    }

    /// A whole batch, with each of its matrices as one row.
    pub fn flattened(&self) -> Self {
        let len = self.layout.batch_stride;
        Self::over(self.buffer.clone(), [1, self.batch, len], len)
    }

    fn len(&self) -> usize {
        self.batch * self.layout.rows * self.layout.columns
    }
}

impl Gpu {
    /// `[batch, rows, columns]` zeros.
    pub fn matrix(&self, shape @ [batch, rows, columns]: [usize; 3]) -> Result<DeviceMatrix, DeviceError> {
        let stride = columns.next_multiple_of(ROW_ALIGNMENT);
        Ok(DeviceMatrix::over(self.zeros(batch * rows * stride)?, shape, stride))
    }

    /// `[batch, rows, columns]` without padding, for a kernel to fill.
    pub(crate) fn unpadded(&self, shape: [usize; 3]) -> Result<DeviceMatrix, DeviceError> {
        Ok(DeviceMatrix::over(self.unwritten(shape.iter().product())?, shape, shape[2]))
    }

    /// `[rows, columns]` values of ±1 that look random, and are the same on every device.
    pub fn random_signs(&self, [rows, columns]: [usize; 2]) -> Result<DeviceMatrix, DeviceError> {
        let (signs, (count, cube)) = (self.matrix([1, rows, columns])?, self.threads(rows * columns));
        hashed_signs::launch(
            self.launcher(),
            count,
            cube,
            signs.buffer.arg(),
            signs.layout.arg(),
            0x85eb_ca6b,
            0xc2b2_ae35,
            signs.len(),
        );
        Ok(signs)
    }

    /// A batch of one.
    pub fn upload_matrix(&self, matrix: &Matrix) -> Result<DeviceMatrix, DeviceError> {
        let [rows, columns] = matrix.shape();
        let stride = columns.next_multiple_of(ROW_ALIGNMENT);
        let buffer = self.upload_rows(rows, stride, |first_row, piece| {
            for (row, out) in (first_row..).zip(piece.chunks_mut(size_of::<f32>() * stride)) {
                out[..size_of::<f32>() * columns].copy_from_slice(bytemuck::cast_slice(matrix.row(row)));
            }
        })?;
        Ok(DeviceMatrix::over(buffer, [1, rows, columns], stride))
    }

    /// The rows of one matrix of the batch after those of another.
    pub fn download(&self, matrix: &DeviceMatrix) -> Result<Matrix, DeviceError> {
        let [rows, columns] = matrix.shape();
        Ok(Matrix::new(matrix.batch * rows, columns, self.read(&self.compact(matrix)?)?))
    }

    /// As a `[batch, rows, columns]` tensor of Burn's.
    pub fn to_tensor(&self, matrix: &DeviceMatrix) -> Result<burn::tensor::Tensor<3>, DeviceError> {
        let [rows, columns] = matrix.shape();
        Ok(self.tensor_of(self.compact(matrix)?).reshape([matrix.batch, rows, columns]))
    }

    /// The values without padding: its own buffer if that holds nothing else.
    fn compact(&self, matrix: &DeviceMatrix) -> Result<Buffer, DeviceError> {
        if matrix.buffer.len() == matrix.len() {
            return Ok(matrix.buffer.clone());
        }
        let [rows, columns] = matrix.shape();
        let compact = self.unpadded([matrix.batch, rows, columns])?;
        self.copy(matrix, &compact);
        Ok(compact.buffer)
    }

    /// `tensor` as a factor of products. It is copied only if its rows need padding.
    pub(crate) fn matrix_of(&self, tensor: burn::tensor::Tensor<3>) -> Result<DeviceMatrix, DeviceError> {
        let shape = tensor.dims();
        let compact = DeviceMatrix::over(self.buffer_of(tensor.flatten(0, 2))?, shape, shape[2]);
        if shape[2].is_multiple_of(ROW_ALIGNMENT) {
            return Ok(compact);
        }
        self.matrix(shape).inspect(|padded| self.copy(&compact, padded))
    }

    /// Copies between matrices of one shape in different buffers.
    pub fn copy(&self, from: &DeviceMatrix, to: &DeviceMatrix) {
        let (count, cube) = self.threads(to.len());
        let (source, target) = (from.layout.arg(), to.layout.arg());
        copy::launch(self.launcher(), count, cube, from.buffer.arg(), to.buffer.arg(), source, target, to.len());
    }

    /// Copies the rows that `places` lists from `first` on, as many as `to` has.
    pub(crate) fn select_rows(&self, from: &DeviceMatrix, places: &Buffer, first: usize, to: &DeviceMatrix) {
        let (count, cube) = self.threads(to.len());
        let (source, target) = (from.layout.arg(), to.layout.arg());
        let [from, places, out] = [&from.buffer, places, &to.buffer].map(Buffer::arg);
        select_rows::launch(self.launcher(), count, cube, from, places, out, source, target, first, to.len());
    }

    /// Adds the row `shift` to every row, and raises what is then below `floor`.
    pub fn shift(&self, matrix: &DeviceMatrix, shift: &DeviceMatrix, floor: f32) {
        let (count, cube) = self.threads(matrix.len());
        let (values, layout) = (matrix.buffer.arg(), matrix.layout.arg());
        // Shaders need not support infinity.
        let floor = floor.max(f32::MIN);
        add_row::launch(self.launcher(), count, cube, values, shift.buffer.arg(), layout, floor, matrix.len());
    }

    /// `[batch, rows, columns]` values of `f16` that stand for `scale` times as much, for [`Self::narrow`] to fill.
    pub(super) fn half_matrix(&self, shape: [usize; 3], scale: f32) -> Result<DeviceMatrix, DeviceError> {
        // Rows begin at a line of the cache, which has 64 values, unless several fit in one.
        let stride = shape[2].next_multiple_of(shape[2].next_power_of_two().clamp(ROW_ALIGNMENT, 64));
        let buffer = self.zeros(shape[0] * shape[1] * stride / 2)?;
        Ok(DeviceMatrix { half_scale: Some(scale), ..DeviceMatrix::over(buffer, shape, stride) })
    }

    /// A single `matrix` as the solver multiplies it: in `f16` if there are matrix units. No value is above `largest`.
    pub(crate) fn fastest_form(&self, matrix: &DeviceMatrix, largest: f32) -> Result<DeviceMatrix, DeviceError> {
        if self.units.is_none() {
            return Ok(matrix.clone());
        }
        let [rows, columns] = matrix.shape();
        let scale = largest / super::product::LARGEST_HALF;
        self.half_matrix([1, rows, columns], scale).inspect(|narrow| self.narrow(matrix, narrow))
    }

    /// Rounds `from` into `to`, which is a part of a [`Self::half_matrix`].
    pub(super) fn narrow(&self, from: &DeviceMatrix, to: &DeviceMatrix) {
        let (count, cube) = self.threads(to.len());
        let (source, target, factor) = (from.layout.arg(), to.layout.arg(), to.half_scale.map_or(1.0, f32::recip));
        let (from, out) = (from.buffer.arg(), to.buffer.halves_arg());
        narrow::launch(self.launcher(), count, cube, from, out, source, target, factor, to.len());
    }
}

/// Where this thread's element of `shape` lies in `layout`.
#[cube]
fn thread_place(layout: &Layout, shape: &Layout) -> usize {
    let row = ABSOLUTE_POS / shape.columns;
    place(layout, row / shape.rows, row % shape.rows, ABSOLUTE_POS % shape.columns)
}

#[cube(launch)]
fn copy(from: &[f32], to: &mut [f32], source: &Layout, target: &Layout, len: usize) {
    if ABSOLUTE_POS < len {
        to[thread_place(target, target)] = from[thread_place(source, target)];
    }
}

#[cube(launch)]
fn select_rows(
    from: &[f32],
    places: &[u32],
    to: &mut [f32],
    source: &Layout,
    target: &Layout,
    first: usize,
    len: usize,
) {
    if ABSOLUTE_POS < len {
        let row = ABSOLUTE_POS / target.columns;
        let chosen = places[first + row % target.rows] as usize;
        to[thread_place(target, target)] =
            from[place(source, row / target.rows, chosen, ABSOLUTE_POS % target.columns)];
    }
}

/// The mixing step of MurmurHash3 on each element's number, with its two multipliers.
#[cube(launch)]
fn hashed_signs(values: &mut [f32], layout: &Layout, first: u32, second: u32, len: usize) {
    if ABSOLUTE_POS < len {
        let mut bits = ABSOLUTE_POS as u32;
        bits = (bits ^ (bits >> 16)) * first;
        bits = (bits ^ (bits >> 13)) * second;
        values[thread_place(layout, layout)] = select(bits >> 31 == 0, 1.0f32, -1.0f32);
    }
}

#[cube(launch)]
fn add_row(values: &mut [f32], shift: &[f32], layout: &Layout, floor: f32, len: usize) {
    if ABSOLUTE_POS < len {
        let at = thread_place(layout, layout);
        values[at] = f32::max(values[at] + shift[ABSOLUTE_POS % layout.columns], floor);
    }
}

#[cube(launch)]
fn narrow(from: &[f32], to: &mut [half::f16], source: &Layout, target: &Layout, factor: f32, len: usize) {
    if ABSOLUTE_POS < len {
        to[thread_place(target, target)] = half::f16::cast_from(from[thread_place(source, target)] * factor);
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(
    copy::Copy,
    select_rows::SelectRows,
    hashed_signs::HashedSigns,
    add_row::AddRow,
    narrow::Narrow
);
