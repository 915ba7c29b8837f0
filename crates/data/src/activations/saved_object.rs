//! Finding the arrays in whatever was given to `torch.save`, and naming each by the keys and places that lead to it.

use std::collections::HashSet;

use super::pickle::{Call, Id, Value};
use super::torch_tensor::Saved;
use super::{Array, Element};
use crate::{Fault, limits};

/// Where a value lies.
#[derive(Clone, Default)]
struct Place {
    name: String,
    depth: usize,
    /// Whether it is an attribute of an object, or inside one.
    is_in_object: bool,
}

impl Place {
    /// A number at the root is a layer's.
    fn child(&self, key: &str) -> Self {
        let name = match self.depth {
            0 if key.parse::<i64>().is_ok() => format!("layer_{key}"),
            0 => key.into(),
            _ => format!("{}.{key}", self.name),
        };
        Self { name, depth: self.depth + 1, is_in_object: self.is_in_object }
    }
}

struct Search<'a> {
    saved: &'a Saved<'a>,
    arrays: Vec<(String, Array)>,
    /// Objects often refer to each other in circles, so what is inside them is searched once.
    searched: HashSet<Id>,
    entries: usize,
    copied_bytes: usize,
}

pub(super) fn arrays(saved: &Saved) -> Result<Vec<(String, Array)>, Fault> {
    let mut search = Search { saved, arrays: Vec::new(), searched: HashSet::new(), entries: 0, copied_bytes: 0 };
    search.visit(saved.pickle.root, &Place::default())?;
    Ok(search.arrays)
}

impl Search<'_> {
    fn visit(&mut self, id: Id, place: &Place) -> Result<(), Fault> {
        let Saved { pickle, file, .. } = self.saved;
        let within_limits = limits::NESTING.check(place.depth).and(limits::NAME_BYTES.check(place.name.len()));
        if let Value::Call(call) = &pickle.values[id]
            && let Some(tensor) = self.saved.tensor_of(call)
        {
            within_limits?;
            self.arrays.push((place.name.clone(), Array { is_incidental: place.is_in_object, ..tensor? }));
            return Ok(());
        }
        if place.is_in_object && (within_limits.is_err() || pickle.is_scalar(id) || !self.searched.insert(id)) {
            return Ok(());
        }
        within_limits?;
        match &pickle.values[id] {
            Value::Call(call) => match pickle.numpy_array(id, file) {
                Some(array) => self.keep_copy(array?, place),
                None => self.visit_object(call, place),
            },
            Value::Sequence(items) => self.visit_list(items, place),
            Value::Mapping(items) => {
                self.count(items.len(), place)?;
                items.as_chunks().0.iter().enumerate().try_for_each(|(index, &[key, value])| {
                    let key = pickle.key(key).unwrap_or_else(|| format!("item_{index}"));
                    // The private parts of an object, such as a module's parameters, are no activations.
                    if place.is_in_object && key.starts_with('_') {
                        Ok(())
                    } else {
                        self.visit(value, &place.child(&key))
                    }
                })
            }
            _ => Ok(()),
        }
    }

    fn visit_list(&mut self, items: &[Id], place: &Place) -> Result<(), Fault> {
        let Saved { pickle, file, .. } = self.saved;
        if let Some(cells) = pickle.cells(items) {
            let array = Array::of_cells(cells?, file)?;
            let is_text = matches!(array.element, Element::Listed(_));
            return if place.is_in_object && is_text { Ok(()) } else { self.keep_copy(array, place) };
        }
        if let Some(matrix) = pickle.integer_matrix(items, file) {
            return self.keep_copy(matrix?, place);
        }
        // Plain numbers are no tensors, however many there are.
        if items.iter().all(|&item| pickle.is_scalar(item)) {
            self.copied_bytes += items.len();
            return limits::COPIED_BYTES.check(self.copied_bytes);
        }
        self.count(items.len(), place)?;
        items.iter().enumerate().try_for_each(|(index, &item)| self.visit(item, &place.child(&index.to_string())))
    }

    /// An object in which nothing is found is known only by its maker's name.
    fn visit_object(&mut self, call: &Call, place: &Place) -> Result<(), Fault> {
        let Saved { pickle, file, .. } = self.saved;
        let (maker, found_before) = (pickle.text(call.callee).unwrap_or("an unknown function"), self.arrays.len());
        // The parts of a block-sparse or a quantised tensor mean nothing alone.
        if !maker.starts_with("torch.") {
            let inside = Place { is_in_object: true, depth: place.depth, name: place.name.clone() };
            let content = call.state.map_or(call.arguments, |state| self.wrapped_dict(state).unwrap_or(state));
            if !matches!(pickle.values[content], Value::Call(_)) {
                self.visit(content, &inside)?;
            }
        }
        if self.arrays.len() == found_before && !place.is_in_object {
            self.arrays
                .push((place.name.clone(), Array::unreadable(&format!("a Python object from {maker:.80}"), file)?));
        }
        Ok(())
    }

    /// A `UserDict`, such as a tokenizer's output, keeps its items in the attribute `data`.
    fn wrapped_dict(&self, state: Id) -> Option<Id> {
        let pickle = self.saved.pickle;
        let Value::Mapping(items) = &pickle.values[state] else { return None };
        let &[_, data] = items.as_chunks().0.iter().take(8).find(|&&[key, _]| pickle.text(key) == Some("data"))?;
        matches!(pickle.values[data], Value::Mapping(_)).then_some(data)
    }

    /// Containers can share their items, so a small pickle could stand for a huge tree.
    fn count(&mut self, entries: usize, place: &Place) -> Result<(), Fault> {
        self.entries += if place.is_in_object { 0 } else { entries };
        limits::TENSORS.check(self.entries)
    }

    /// For an array that was copied out of the pickle itself.
    fn keep_copy(&mut self, array: Array, place: &Place) -> Result<(), Fault> {
        self.copied_bytes += match &array.element {
            Element::Listed(cells) => cells.iter().map(|cell| size_of::<String>() + cell.len()).sum(),
            _ => array.region.len(),
        };
        self.arrays.push((place.name.clone(), Array { is_incidental: true, ..array }));
        limits::COPIED_BYTES.check(self.copied_bytes)
    }
}
