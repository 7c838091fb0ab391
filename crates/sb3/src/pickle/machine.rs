//! The stack machine of Python's `pickletools`, for protocols 3 to 5. A call is noted down, and never made.
//!
//! The libraries for pickles lose the names of classes or the order of keys, and a Gymnasium space needs both.

use std::collections::HashMap;

use pytorch_reader::OpCode;
use tallow_core::Result;

use crate::file::malformed;

const MAX_OPERATIONS: usize = 1_000_000;

/// A node's position among all nodes. As they refer to each other by these, sharing and cycles cost nothing.
pub type Id = usize;

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    None,
    Bool(bool),
    Number(f64),
    /// One that 64 bits do not hold, as in a generator's state.
    Huge,
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A list, a tuple or a set.
    Sequence,
    Dict,
    /// A class or a function, by its module and its name.
    Global(&'a str, &'a str),
    /// What Python would get by calling one node with the sequence in another.
    Call {
        callee: Id,
        args: Id,
    },
}

pub struct Node<'a> {
    pub kind: Kind<'a>,
    /// Its items, or its keys and values in turn.
    pub children: Vec<Id>,
    pub state: Option<Id>,
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

/// Every node, and the root.
pub fn run(bytes: &[u8]) -> Result<(Vec<Node<'_>>, Id)> {
    let mut machine = Machine { rest: bytes, ..Machine::default() };
    for _ in 0..MAX_OPERATIONS {
        let at = bytes.len() - machine.rest.len();
        let broken = || malformed(format_args!("a pickle cannot be read at byte {at}"));
        match machine.rest.split_off_first().and_then(|&code| OpCode::try_from(code).ok()).ok_or_else(broken)? {
            OpCode::Stop => return machine.stack.pop().map(|root| (machine.nodes, root)).ok_or_else(broken),
            operation => machine.step(operation).ok_or_else(broken)?,
        }
    }
    Err(malformed(format_args!("a pickle has over {MAX_OPERATIONS} operations")))
}

impl<'a> Machine<'a> {
    fn step(&mut self, operation: OpCode) -> Option<()> {
        use OpCode as Op;
        let (kind, children) = match operation {
            Op::Proto => return self.size(1).map(drop),
            Op::Frame => return self.size(8).map(drop),
            Op::Mark => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            Op::Pop => return self.pop_result(),
            Op::PopMark => return self.pop_marked().map(drop),
            Op::Memoize => return self.remember(self.memo.len()),
            Op::BinPut => return self.size(1).and_then(|key| self.remember(key)),
            Op::LongBinPut => return self.size(4).and_then(|key| self.remember(key)),
            Op::BinGet => return self.size(1).and_then(|key| self.recall(key)),
            Op::LongBinGet => return self.size(4).and_then(|key| self.recall(key)),
            Op::Append => return self.pop(1).and_then(|item| self.extend(item)),
            Op::SetItem => return self.pop(2).and_then(|entry| self.extend(entry)),
            Op::Appends | Op::SetItems | Op::AddItems => return self.pop_marked().and_then(|all| self.extend(all)),
            Op::Build => {
                let state = self.stack.pop()?;
                return self.stack.last().map(|&top| self.nodes[top].state = Some(state));
            }
            Op::EmptyTuple | Op::EmptyList | Op::EmptySet => (Kind::Sequence, Vec::new()),
            Op::Tuple1 => (Kind::Sequence, self.pop(1)?),
            Op::Tuple2 => (Kind::Sequence, self.pop(2)?),
            Op::Tuple3 => (Kind::Sequence, self.pop(3)?),
            Op::Tuple | Op::FrozenSet => (Kind::Sequence, self.pop_marked()?),
            _ => (self.childless(operation)?, Vec::new()),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(Node { kind, children, state: None });
        Some(())
    }

    fn childless(&mut self, operation: OpCode) -> Option<Kind<'a>> {
        use OpCode as Op;
        let text = |bytes| str::from_utf8(bytes).ok().map(Kind::Text);
        Some(match operation {
            Op::None => Kind::None,
            Op::NewTrue => Kind::Bool(true),
            Op::NewFalse => Kind::Bool(false),
            Op::BinInt1 => Kind::Number(self.size(1)? as f64),
            Op::BinInt2 => Kind::Number(self.size(2)? as f64),
            Op::BinInt => signed(self.rest.split_off(..4)?),
            Op::Long1 => signed(self.counted(1)?),
            Op::Long4 => signed(self.counted(4)?),
            Op::BinFloat => Kind::Number(f64::from_be_bytes(self.rest.split_off(..8)?.try_into().ok()?)),
            Op::ShortBinUnicode => text(self.counted(1)?)?,
            Op::BinUnicode => text(self.counted(4)?)?,
            Op::ShortBinBytes => Kind::Bytes(self.counted(1)?),
            Op::BinBytes => Kind::Bytes(self.counted(4)?),
            Op::BinBytes8 | Op::ByteArray8 => Kind::Bytes(self.counted(8)?),
            Op::EmptyDict => Kind::Dict,
            Op::Global => Kind::Global(self.line()?, self.line()?),
            Op::StackGlobal => {
                let names = self.pop(2)?;
                let [Kind::Text(module), Kind::Text(name)] = [0, 1].map(|at| self.nodes[names[at]].kind) else {
                    return None;
                };
                Kind::Global(module, name)
            }
            Op::Reduce | Op::NewObj => self.pop(2).map(|call| Kind::Call { callee: call[0], args: call[1] })?,
            Op::NewObjEx => self.pop(3).map(|call| Kind::Call { callee: call[0], args: call[1] })?,
            _ => return None,
        })
    }

    /// An unsigned number of `width` bytes.
    fn size(&mut self, width: usize) -> Option<usize> {
        let bytes = self.rest.split_off(..width)?;
        bytes.iter().rfold(0, |size: u64, &byte| size << 8 | u64::from(byte)).try_into().ok()
    }

    /// As many bytes as such a number says.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.size(width).and_then(|len| self.rest.split_off(..len))
    }

    fn line(&mut self) -> Option<&'a str> {
        let len = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.rest.split_off(..=len)?[..len]).ok()
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Id>> {
        self.stack.len().checked_sub(count).map(|start| self.stack.split_off(start))
    }

    fn pop_marked(&mut self) -> Option<Vec<Id>> {
        self.stack.len().checked_sub(self.marks.pop()?).and_then(|count| self.pop(count))
    }

    /// A call whose result is discarded is `setter(object, state)`, by which cloudpickle completes a function.
    fn pop_result(&mut self) -> Option<()> {
        if let Kind::Call { args, .. } = self.nodes[self.stack.pop()?].kind
            && let [object, state] = self.nodes[args].children[..]
        {
            self.nodes[object].state = Some(state);
        }
        Some(())
    }

    fn extend(&mut self, children: Vec<Id>) -> Option<()> {
        self.stack.last().map(|&top| self.nodes[top].children.extend(children))
    }

    fn remember(&mut self, key: usize) -> Option<()> {
        self.stack.last().map(|&top| _ = self.memo.insert(key, top))
    }

    fn recall(&mut self, key: usize) -> Option<()> {
        self.memo.get(&key).map(|&id| self.stack.push(id))
    }
}

fn signed(bytes: &[u8]) -> Kind<'static> {
    if bytes.len() > 8 { Kind::Huge } else { Kind::Number(super::numpy::integer(bytes, true)) }
}
