//! Recognising the arrays that make up a sparse one: SciPy's in an `.npz`, and `NAME.indices` with `NAME.values`.

use std::collections::HashMap;

use super::array::{Array, Layout, SparseParts};
use super::{Element, Tensor};
use crate::{Fault, InputError};

/// The ends of the names that top-k encoders give their values, as in `top_acts` beside `top_indices`.
const TOP_K_VALUES: [&str; 3] = ["values", "acts", "activations"];

/// The one matrix of a file that `scipy.sparse.save_npz` wrote, or else the arrays as they are.
pub(super) fn of_scipy(arrays: Vec<(String, Array)>) -> Result<Vec<(String, Array)>, Fault> {
    let part = |name: &str| arrays.iter().find(|(key, _)| key == name).map(|(_, array)| array.clone());
    let (Some(format), Some(shape), Some(values)) = (part("format"), part("shape"), part("data")) else {
        return Ok(arrays);
    };
    let format = format.cells().map_err(|error| *error.fault)?.concat();
    let compressed = |axis| Some(Layout::Compressed { axis, starts: part("indptr")?, indices: part("indices")? });
    let layout = match &*format {
        "csr" => compressed(0),
        "csc" => compressed(1),
        "coo" => part("coords")
            .map(|all| all.rows())
            .or_else(|| Some(vec![part("row")?, part("col")?]))
            .map(Layout::Coordinates),
        "bsr" | "dia" => {
            return Err(Fault::BadSparse(format!("is in SciPy's {format} format; save it after .tocsr()")));
        }
        _ => return Ok(arrays),
    };
    let layout = layout.ok_or_else(|| Fault::BadSparse(format!("lacks the indices of the {format} format")))?;
    let shape = lengths(&shape).map_err(|error| *error.fault)?;
    Ok(vec![(String::new(), Array::sparse(SparseParts { layout, values, is_width_stated: true }, shape)?)])
}

/// Puts one tensor in place of each `NAME.indices` and `NAME.values`, with their `NAME.indptr` and `NAME.shape`.
///
/// `unnamed` is the name for parts that have no `NAME`.
pub(super) fn paired(tensors: Vec<Tensor>, unnamed: &str) -> Result<Vec<Tensor>, InputError> {
    let places: HashMap<&str, usize> = tensors.iter().map(|tensor| tensor.name.as_str()).zip(0..).collect();
    let (mut whole, mut is_part) = (HashMap::new(), vec![false; tensors.len()]);
    for (place, values) in tensors.iter().enumerate() {
        let is_stem = |stem: &&str| stem.is_empty() || stem.ends_with(['.', '/']);
        let Some(stem) = values.name.strip_suffix("values").filter(is_stem) else {
            if let Some(indices) = top_k_indices(values, &tensors, &places) {
                let shards = shards_of(&values.name, [values, &tensors[indices]], None, None)?;
                whole.insert(place, Tensor { name: values.name.clone(), shards });
                is_part[indices] = true;
            }
            continue;
        };
        let others = ["indices", "indptr", "shape"].map(|part| places.get(&*format!("{stem}{part}")).copied());
        let [Some(indices), starts, shape] = others.map(|place| Some(&tensors[place?])) else { continue };
        // A dense layer may well be called "values", beside the numbers of its rows.
        if starts.is_none() && indices.shards[0].shape.len() < values.shards[0].shape.len() {
            continue;
        }
        let name = stem.get(..stem.len().saturating_sub(1));
        let name = [name.unwrap_or_default(), unnamed].into_iter().find(|name| !name.is_empty()).unwrap_or("layer");
        if places.contains_key(name) {
            return Err(Fault::RepeatedTensor(name.into()).at(&values.shards[0].region.file));
        }
        whole.insert(place, Tensor { name: name.into(), shards: shards_of(name, [values, indices], starts, shape)? });
        others.into_iter().flatten().for_each(|place| is_part[place] = true);
    }
    let kept = tensors.into_iter().enumerate().filter(|&(place, _)| !is_part[place]);
    Ok(kept.map(|(place, tensor)| whole.remove(&place).unwrap_or(tensor)).collect())
}

/// The place of the tensor that says which feature each of `values` is of, if they are a top-k encoder's.
fn top_k_indices(values: &Tensor, tensors: &[Tensor], places: &HashMap<&str, usize>) -> Option<usize> {
    let stem = TOP_K_VALUES.iter().find_map(|end| values.name.strip_suffix(end))?;
    let place = *places.get(&*format!("{stem}indices"))?;
    let indices = &tensors[place];
    let are_indices = matches!(indices.shards[0].element, Element::Integer { .. });
    (are_indices && values.shape().len() > 1 && indices.shape() == values.shape()).then_some(place)
}

fn shards_of(
    name: &str,
    [values, indices]: [&Tensor; 2],
    starts: Option<&Tensor>,
    shape: Option<&Tensor>,
) -> Result<Vec<Array>, InputError> {
    let mut described = Vec::new();
    for (shard, (values, indices)) in values.shards.iter().zip(&indices.shards).enumerate() {
        let (layout, unstated) = match (starts.map(|starts| starts.shards[shard].clone()), &values.shape[..]) {
            (Some(starts), _) => {
                let rows = starts.shape.first().map_or(0, |len| len.saturating_sub(1));
                (Layout::Compressed { axis: 0, starts, indices: indices.clone() }, Some(vec![rows, 0]))
            }
            (None, [rows @ .., _]) if !rows.is_empty() => (Layout::ByRow(indices.clone()), Some([rows, &[0]].concat())),
            (None, _) => (Layout::Coordinates(indices.rows()), None),
        };
        let stated = shape.map(|shape| lengths(&shape.shards[shard])).transpose()?;
        let parts = SparseParts { layout, values: values.clone(), is_width_stated: stated.is_some() };
        let lacking = || Fault::BadSparse(format!("{name:?} lists coordinates, so it needs {name}.shape beside it"));
        described.push((parts, stated.or(unstated).ok_or_else(|| lacking().at(&values.region.file))?));
    }
    if shape.is_none() {
        let mut largest = 0.0f64;
        for indices in &indices.shards {
            largest = indices.numbers()?.into_iter().fold(largest, f64::max);
        }
        let width = (largest as usize).saturating_add(1);
        described.iter_mut().filter_map(|(_, shape)| shape.last_mut()).for_each(|last| *last = width);
    }
    let array = |(parts, shape): (SparseParts, Vec<usize>)| {
        let file = parts.values.region.file.clone();
        let named = |fault| match fault {
            Fault::BadSparse(cause) => Fault::BadSparse(format!("{name:?} {cause}")),
            other => other,
        };
        Array::sparse(parts, shape).map_err(|fault| named(fault).at(&file))
    };
    described.into_iter().map(array).collect()
}

fn lengths(shape: &Array) -> Result<Vec<usize>, InputError> {
    let is_list = matches!((&shape.element, &shape.shape[..]), (Element::Integer { .. }, [2..=16]));
    let lengths = if is_list { shape.numbers()? } else { vec![-1.0] };
    if lengths.iter().any(|&len| len < 0.0) {
        return Err(
            Fault::BadSparse("has a shape that is not a list of two or more lengths".into()).at(&shape.region.file)
        );
    }
    Ok(lengths.into_iter().map(|len| len as usize).collect())
}
