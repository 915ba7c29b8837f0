//! `weights.safetensors`

use std::borrow::Cow;
use std::io::{self, Write};

use safetensors::{Dtype, View};

use super::Run;

struct Floats<'a> {
    shape: Vec<usize>,
    values: Cow<'a, [f32]>,
}

impl View for Floats<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn data_len(&self) -> usize {
        size_of_val(&*self.values)
    }
}

pub(super) fn write(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    let mut tensors = Vec::new();
    for unit in run.units {
        let width = unit.scaling.mean.len();
        for (name, values) in [("mean", &unit.scaling.mean), ("scale", &unit.scaling.scale)] {
            let values = values.iter().map(|&value| value as f32).collect();
            tensors.push((format!("{}.{name}", unit.layer), Floats { shape: vec![width], values }));
        }
        for fitted in unit.blocks.iter().flatten() {
            for (penalty, outcome) in fitted.fits.iter().enumerate() {
                if let Some((weight, bias)) = &outcome.weights {
                    let id = run.plan.id(unit.layer, fitted.series, penalty);
                    tensors.push((
                        format!("{id}.weight"),
                        Floats { shape: vec![bias.len(), width], values: weight.into() },
                    ));
                    tensors.push((format!("{id}.bias"), Floats { shape: vec![bias.len()], values: bias.into() }));
                }
            }
        }
    }
    out.write_all(&safetensors::serialize(tensors, None).map_err(io::Error::other)?)
}
