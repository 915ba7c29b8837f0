//! A pickle as inert data. Where Python would import a name and call it, this only notes the name and the arguments.

use std::collections::HashMap;

use crate::{Fault, limits};

/// A value's place in [`Pickle::values`]. Containers hold places, since a pickle can share and change them.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) enum Value {
    None,
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// `module.name`
    Global(String),
    /// A list or a tuple.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Mapping(Vec<Id>),
    Call(Call),
    /// What stands for data kept outside the pickle.
    Persistent(Id),
    /// Sets and huge integers, neither of which a tensor's description needs.
    Ignored,
}

/// What Python would get by calling `callee`, and then giving the result its `state`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub callee: Id,
    pub arguments: Id,
    pub state: Option<Id>,
}

pub(super) struct Pickle {
    pub values: Vec<Value>,
    pub root: Id,
}

struct Machine<'a> {
    input: &'a [u8],
    values: Vec<Value>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Pickle {
    /// Reads one pickle from the start of `input`, and moves past it.
    pub fn read(input: &mut &[u8]) -> Result<Self, Fault> {
        let mut machine =
            Machine { input, values: Vec::new(), stack: Vec::new(), marks: Vec::new(), memo: HashMap::new() };
        loop {
            let read = input.len() - machine.input.len();
            limits::PICKLE_BYTES.check(read)?;
            let broken =
                || Fault::damaged(format!("its pickle is cut short, or not of protocol 2 to 5, at byte {read}"));
            match machine.take(1).ok_or_else(broken)?[0] {
                b'.' => {
                    *input = machine.input;
                    return Ok(Self { root: machine.stack.pop().ok_or_else(broken)?, values: machine.values });
                }
                code => machine.run(code).ok_or_else(broken)?,
            }
        }
    }
}

impl<'a> Machine<'a> {
    fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.input.split_off(..usize::try_from(len).ok()?)
    }

    fn unsigned(&mut self, size: u64) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Bytes that follow their length, which is `size` bytes long.
    fn counted(&mut self, size: u64) -> Option<&'a [u8]> {
        self.unsigned(size).and_then(|len| self.take(len))
    }

    fn text(&mut self, size: u64) -> Option<Value> {
        Some(Value::Text(String::from_utf8_lossy(self.counted(size)?).into_owned()))
    }

    fn line(&mut self) -> Option<&'a str> {
        let line = self.take(self.input.iter().position(|&byte| byte == b'\n')? as u64 + 1)?;
        str::from_utf8(line).ok().map(str::trim_end)
    }

    fn top(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn since_mark(&mut self) -> Option<Vec<Id>> {
        let count = self.stack.len().checked_sub(self.marks.pop()?)?;
        self.top(count)
    }

    fn run(&mut self, code: u8) -> Option<()> {
        let value = match code {
            b'N' => Value::None,
            0x88 | 0x89 => Value::Integer((code == 0x88).into()),
            b'K' => Value::Integer(self.unsigned(1)? as i64),
            b'M' => Value::Integer(self.unsigned(2)? as i64),
            b'J' => Value::Integer((self.unsigned(4)? as i32).into()),
            0x8a => long(self.counted(1)?),
            0x8b => long(self.counted(4)?),
            0x8c | b'U' => self.text(1)?,
            b'X' | b'T' => self.text(4)?,
            0x8d => self.text(8)?,
            b'G' => Value::Float(f64::from_bits(self.unsigned(8)?.swap_bytes())),
            b'C' => Value::Bytes(self.counted(1)?.to_vec()),
            b'B' => Value::Bytes(self.counted(4)?.to_vec()),
            0x8e | 0x96 => Value::Bytes(self.counted(8)?.to_vec()),
            0x8f => Value::Ignored,
            0x91 => self.since_mark().map(|_| Value::Ignored)?,
            b']' | b')' => Value::Sequence(Vec::new()),
            b't' | b'l' => Value::Sequence(self.since_mark()?),
            0x85..=0x87 => Value::Sequence(self.top(usize::from(code - 0x84))?),
            b'}' => Value::Mapping(Vec::new()),
            b'c' => Value::Global(format!("{}.{}", self.line()?, self.line()?)),
            0x93 => {
                let parts = self.top(2)?;
                let [Value::Text(module), Value::Text(name)] = [0, 1].map(|part| &self.values[parts[part]]) else {
                    return None;
                };
                Value::Global(module.chars().take(128).chain(['.']).chain(name.chars().take(128)).collect())
            }
            b'R' | 0x81 | 0x92 => {
                let parts = self.top(if code == 0x92 { 3 } else { 2 })?;
                Value::Call(Call { callee: parts[0], arguments: parts[1], state: None })
            }
            b'Q' => Value::Persistent(self.stack.pop()?),
            _ => return self.rearrange(code),
        };
        self.stack.push(self.values.len());
        self.values.push(value);
        Some(())
    }

    /// The codes that make no new value.
    fn rearrange(&mut self, code: u8) -> Option<()> {
        match code {
            0x80 => _ = self.take(1)?,
            0x95 => _ = self.take(8)?,
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.top(1)?),
            b'b' => {
                let state = self.stack.pop()?;
                if let Value::Call(call) = &mut self.values[*self.stack.last()?] {
                    call.state = Some(state);
                }
            }
            b'1' | 0x90 => drop(self.since_mark()?),
            b'q' | b'r' | 0x94 => {
                let key = if code == 0x94 {
                    self.memo.len() as u64
                } else {
                    self.unsigned(if code == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let key = self.unsigned(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            b'a' | b'e' | b's' | b'u' => {
                let added = if matches!(code, b'e' | b'u') {
                    self.since_mark()?
                } else {
                    self.top(1 + usize::from(code == b's'))?
                };
                match (&mut self.values[*self.stack.last()?], matches!(code, b's' | b'u')) {
                    (Value::Sequence(items), false) | (Value::Mapping(items), true) => items.extend(added),
                    // An `OrderedDict`, or another subclass, is made empty and then filled.
                    (made @ Value::Call(_), true) => *made = Value::Mapping(added),
                    (made @ Value::Call(_), false) => *made = Value::Sequence(added),
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }
}

fn long(bytes: &[u8]) -> Value {
    let sign = bytes.last().map_or(0, |&last| i64::from(last as i8) >> 7);
    match bytes.len() {
        0..=8 => Value::Integer(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte))),
        _ => Value::Ignored,
    }
}
