//! The geometry of figures. The templates draw each as an SVG that stands alone, legend and colours included.

mod axis;
mod chart;
mod depth;
mod heat_map;
mod legend;
mod style;
mod tags;
mod task_map;
mod text;

pub(crate) use axis::Axis;
pub(crate) use chart::{Chart, Plot, Point, Series};
pub(crate) use depth::Depths;
pub(crate) use heat_map::{HeatMap, Shading};
pub(crate) use style::{Stroke, Style};
pub(crate) use task_map::{Strip, TaskMap};
