//! Reads a pickle as data. Its calls are noted and never made, and nothing is imported.
//!
//! The opcodes are those of Python's `pickletools`, protocols 2 to 5.

use std::collections::HashMap;
use std::io::{BufRead, Read, Take};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

pub const LARGEST: u64 = 64 << 20;
pub const MOST_OBJECTS: usize = 1 << 22;
const BROKEN: &str = "its pickle is damaged";
const CUT: &str = "its pickle is cut short, or past the limit of 64 MiB";

/// Objects refer to each other by place, so a cycle or a deep nest costs nothing to hold or drop.
pub type Id = u32;

#[derive(Debug)]
pub enum Object {
    None,
    /// Booleans too.
    Int(i128),
    Float(f64),
    /// Shared, since any number of entries may hold one text.
    Text(Arc<String>),
    /// Also an integer too large for `Int`.
    Bytes(Arc<Vec<u8>>),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// `module.name`.
    Global(String),
    /// With any items that were then put in the result.
    Call {
        function: Id,
        arguments: Id,
        items: Vec<Id>,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
}

pub struct Pickle {
    objects: Vec<Object>,
    /// What each object's attributes were set from.
    states: HashMap<Id, Vec<Id>>,
    pub root: Id,
}

impl Pickle {
    /// Leaves `input` after the pickle's end.
    pub fn read(input: impl BufRead) -> Result<Self> {
        let mut machine = Machine {
            input: input.take(LARGEST),
            objects: Vec::new(),
            states: HashMap::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        loop {
            match machine.number(1)? as u8 {
                b'.' => {
                    let root = machine.pop()?;
                    ensure!(machine.stack.is_empty(), BROKEN);
                    return Ok(Self { root, objects: machine.objects, states: machine.states });
                }
                opcode => machine.step(opcode)?,
            }
            let held = [machine.objects.len(), machine.stack.len(), machine.marks.len()];
            ensure!(
                held.into_iter().chain([machine.memo.len()]).all(|count| count <= MOST_OBJECTS),
                "its pickle is past the limit of {MOST_OBJECTS} objects"
            );
        }
    }

    pub fn get(&self, id: Id) -> &Object {
        &self.objects[id as usize]
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Object::Sequence(items) = self.get(id) { Some(items) } else { None }
    }

    pub fn states(&self, id: Id) -> &[Id] {
        self.states.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self, id: Id) -> Option<u64> {
        if let Object::Int(number) = *self.get(id) { number.try_into().ok() } else { None }
    }

    /// Of a string or a global.
    pub fn text(&self, id: Id) -> Option<&str> {
        match self.get(id) {
            Object::Text(text) => Some(text),
            Object::Global(name) => Some(name),
            _ => None,
        }
    }

    pub fn persistent(&self) -> impl Iterator<Item = Id> {
        self.objects.iter().filter_map(|object| match object {
            Object::Persistent(id) => Some(*id),
            _ => None,
        })
    }
}

struct Machine<R> {
    input: Take<R>,
    objects: Vec<Object>,
    states: HashMap<Id, Vec<Id>>,
    stack: Vec<Id>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<R: BufRead> Machine<R> {
    fn step(&mut self, opcode: u8) -> Result<()> {
        let made = match opcode {
            b'N' => Object::None,
            0x88 | 0x89 => Object::Int((opcode == 0x88).into()), // NEWTRUE, NEWFALSE
            b'K' => Object::Int(self.number(1)?.into()),
            b'M' => Object::Int(self.number(2)?.into()),
            b'J' => Object::Int((self.number(4)? as i32).into()),
            0x8a => long(&self.counted(1)?), // LONG1
            0x8b => long(&self.counted(4)?), // LONG4
            b'G' => Object::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            b'U' | 0x8c => self.text(1)?, // SHORT_BINUNICODE
            b'T' | b'X' => self.text(4)?,
            0x8d => self.text(8)?, // BINUNICODE8
            b'C' => Object::Bytes(self.counted(1)?.into()),
            b'B' => Object::Bytes(self.counted(4)?.into()),
            0x8e | 0x96 => Object::Bytes(self.counted(8)?.into()), // BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Object::Sequence(Vec::new()),    // EMPTY_SET
            b't' | b'l' | 0x91 => Object::Sequence(self.pop_marked()?), // FROZENSET
            0x85..=0x87 => Object::Sequence(self.pop_last(usize::from(opcode) - 0x84)?), // TUPLE1-3
            b'}' => Object::Dict(Vec::new()),
            b'd' => Object::Dict(self.pop_marked()?),
            b'c' => Object::Global(format!("{:.200}.{:.200}", self.line()?, self.line()?)),
            0x93 => self.global_from_stack()?, // STACK_GLOBAL
            b'Q' => Object::Persistent(self.pop()?),
            b'R' | 0x81 => self.call()?,                   // NEWOBJ
            0x92 => self.pop().and_then(|_| self.call())?, // NEWOBJ_EX
            _ => return self.rearrange(opcode),
        };
        self.stack.push(self.objects.len() as Id);
        self.objects.push(made);
        Ok(())
    }

    /// The opcodes that make no object.
    fn rearrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => _ = self.number(1)?, // PROTO
            0x95 => _ = self.number(8)?, // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'b' => {
                let (state, object) = (self.pop()?, self.top()?);
                self.states.entry(object).or_default().push(state);
            }
            b'0' => _ = self.pop()?,
            b'1' => _ = self.pop_marked()?,
            b'2' => self.stack.push(self.top()?),
            b'q' => self.number(1).and_then(|key| self.remember(key))?,
            b'r' => self.number(4).and_then(|key| self.remember(key))?,
            0x94 => self.remember(self.memo.len() as u64)?, // MEMOIZE
            b'h' | b'j' => {
                let key = self.number(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).context(BROKEN)?);
            }
            b'a' => self.pop_last(1).and_then(|items| self.add(items))?,
            b's' => self.pop_last(2).and_then(|items| self.add(items))?,
            b'e' | b'u' | 0x90 => self.pop_marked().and_then(|items| self.add(items))?, // ADDITEMS
            _ => bail!("its pickle has the opcode {opcode:#04x}, which torch.save does not write"),
        }
        Ok(())
    }

    fn call(&mut self) -> Result<Object> {
        let (arguments, function) = (self.pop()?, self.pop()?);
        Ok(Object::Call { function, arguments, items: Vec::new() })
    }

    fn global_from_stack(&mut self) -> Result<Object> {
        match [self.pop()?, self.pop()?].map(|id| &self.objects[id as usize]) {
            [Object::Text(name), Object::Text(module)] => {
                Ok(Object::Global(format!("{module:.200}.{name:.200}")))
            }
            _ => bail!(BROKEN),
        }
    }

    fn add(&mut self, more: Vec<Id>) -> Result<()> {
        let top = self.top()?;
        match &mut self.objects[top as usize] {
            Object::Sequence(items) | Object::Dict(items) | Object::Call { items, .. } => {
                items.extend(more)
            }
            _ => bail!(BROKEN),
        }
        Ok(())
    }

    fn remember(&mut self, key: u64) -> Result<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().context(BROKEN)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().context(BROKEN)
    }

    fn pop_last(&mut self, count: usize) -> Result<Vec<Id>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).context(BROKEN)?))
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_last(count.context(BROKEN)?)
    }

    fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..width]).context(CUT)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Bytes that follow their count. Room is taken as they arrive, and not on the count's word.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>> {
        let (count, mut bytes) = (self.number(width)?, Vec::new());
        self.input.by_ref().take(count).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == count, CUT);
        Ok(bytes)
    }

    fn text(&mut self, width: usize) -> Result<Object> {
        Ok(Object::Text(String::from_utf8_lossy(&self.counted(width)?).into_owned().into()))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.input.read_line(&mut line).context(BROKEN)?;
        ensure!(line.pop() == Some('\n'), CUT);
        Ok(line)
    }
}

/// From little-endian two's complement of any length.
fn long(bytes: &[u8]) -> Object {
    let sign = -i128::from(bytes.last().is_some_and(|&top| top >= 0x80));
    let number = || bytes.iter().rfold(sign, |number, &byte| number << 8 | i128::from(byte));
    if bytes.len() <= 16 { Object::Int(number()) } else { Object::Bytes(bytes.to_vec().into()) }
}
