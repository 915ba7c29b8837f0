//! The options that errors name. The command, Python and Rust each spell them in their own way.

/// An option, as an error's advice mentions it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument<'a> {
    /// The option itself, such as `out`.
    Name(&'a str),
    /// The option as what a sentence is about, such as `task` in "needs `task`".
    Subject(&'a str),
    /// A switch that is turned on, such as `overwrite`.
    Switch(&'a str),
    /// A switch that is turned off, such as `check`.
    Off(&'a str),
    /// An option with a value, such as `backend` with `cpu`.
    Value(&'a str, &'a str),
}

/// How a front end writes an option.
pub type Spelling = fn(Argument) -> String;

impl Argument<'_> {
    /// The spelling of the Rust library, which an error's `Display` uses.
    pub fn in_rust(argument: Argument) -> String {
        match argument {
            Argument::Name(name) | Argument::Subject(name) | Argument::Switch(name) => format!("`{name}`"),
            Argument::Off(name) => format!("`{name}` = false"),
            Argument::Value(name, value) => format!("`{name}` = {value}"),
        }
    }
}
