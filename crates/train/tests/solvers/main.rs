//! Every solver against something independent, on every backend.

mod closed_forms;
mod contract;
mod logistic;
mod loss;
mod massive;
mod modules;
mod neighbours;
mod networks;
mod reference;
mod samples;
mod sequences;
#[path = "../../../../tests/support/devices.rs"]
mod test_devices;
mod trainer;
