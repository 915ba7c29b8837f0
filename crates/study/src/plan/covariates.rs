//! The columns that directions and erasure look at beside the task's.

use std::collections::BTreeMap;

use analysis::{LabelSpace, Values};
use data::{Classes, Fault, Label, Numbers, Table};
use geometry::Property;

use super::Fold;
use super::edition::classes_in;
use crate::{Error, Study};

/// A column of numbers with more different values than this is regressed on, and any other is classes.
const FEW_VALUES: usize = 20;
const MAX_BY_VALUES: usize = 50;
const MAX_CLASSES: usize = 1000;

pub(crate) struct Covariate {
    pub name: String,
    /// A column of numbers has no classes.
    pub classes: Vec<String>,
    pub labels: Vec<Label>,
    space: LabelSpace,
}

impl Covariate {
    pub fn property(&self) -> Property<'_> {
        Property { name: &self.name, labels: &self.labels, space: &self.space }
    }
}

/// What a column is read for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    RefitBy,
    ViewConfound,
    Keep,
    ErasedConfound,
}

impl Role {
    /// The key that lists such columns.
    fn key(self) -> &'static str {
        match self {
            Self::RefitBy => "directions.by",
            Self::ViewConfound => "directions.confounds",
            Self::Keep => "erasure.keep",
            Self::ErasedConfound => "erasure.confounds",
        }
    }
}

pub(crate) type Covariates = BTreeMap<Role, Vec<Covariate>>;

pub(super) fn read(study: &Study, table: &Table, fold: &Fold) -> Result<Covariates, Error> {
    let (settings, missing) = (&study.settings, &study.settings.data.missing.0);
    let of_directions = settings
        .directions
        .iter()
        .flat_map(|directions| [(Role::RefitBy, &directions.by), (Role::ViewConfound, &directions.confounds)]);
    let of_erasure = settings
        .erasure
        .iter()
        .flat_map(|erasure| [(Role::Keep, &erasure.keep), (Role::ErasedConfound, &erasure.confounds)]);
    let covariate = |role: Role, name: &String| {
        let column = table.column(name)?;
        let name = name.clone();
        let key = role.key();
        let is_by = role == Role::RefitBy;
        let numbers = match Numbers::read(&[column], missing) {
            // So many different cells are numbers, whichever mark they have.
            Err(error) if !is_by && matches!(*error.fault, Fault::AmbiguousNumber { .. }) => {
                let is_few = Classes::read(column, missing).is_ok_and(|classes| classes.names.len() <= FEW_VALUES);
                if is_few { None } else { return Err(error.into()) }
            }
            numbers => numbers.ok(),
        };
        if let Some(numbers) = numbers.filter(|numbers| !is_by && numbers.table.len() > FEW_VALUES) {
            let values = Values::new(
                &numbers.table,
                1,
                &fold.train.iter().filter_map(|&row| numbers.labels[row]).collect::<Vec<_>>(),
            );
            if !values.scales[0].powi(2).is_normal() {
                return Err(study.error(key, format!("column {name:?} does not vary among the training rows")));
            }
            return Ok(Covariate {
                name,
                classes: Vec::new(),
                labels: numbers.labels,
                space: LabelSpace::Values(values),
            });
        }
        let (Classes { names, labels, .. }, most) =
            (classes_in(study, column)?, if is_by { MAX_BY_VALUES } else { MAX_CLASSES });
        if !(2..=most).contains(&names.len()) {
            return Err(study.error(
                key,
                format!("column {name:?} has {} different values, where from 2 to {most} are allowed", names.len()),
            ));
        }
        Ok(Covariate {
            name,
            space: LabelSpace::Classes { count: names.len(), balance: false },
            classes: names,
            labels,
        })
    };
    let lists = of_directions.chain(of_erasure);
    lists
        .map(|(role, names)| Ok((role, names.iter().map(|name| covariate(role, name)).collect::<Result<_, Error>>()?)))
        .collect()
}
