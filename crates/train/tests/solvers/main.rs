//! Every solver against something independent, on every backend.

mod closed_forms;
mod contract;
mod logistic;
mod loss;
mod modules;
mod networks;
mod reference;
mod samples;
mod sequences;
mod trainer;
