//! Pickles as inert data. Each question about an object gives `None` if it is of another kind.

mod json;
mod machine;
mod numpy;

use machine::{Id, Kind, Node};
pub use numpy::Dtype;
use tallow_core::Result;

/// The most attributes of an object that are searched for a name.
const MAX_FIELDS: usize = 256;

/// What `look` makes of the object in a pickle.
pub fn read<T>(bytes: &[u8], look: impl FnOnce(Object<'_>) -> Result<T>) -> Result<T> {
    let (nodes, id) = machine::run(bytes)?;
    look(Object { nodes: &nodes, id })
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    nodes: &'a [Node<'a>],
    id: Id,
}

impl<'a> Object<'a> {
    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    fn kind(self) -> Kind<'a> {
        self.nodes[self.id].kind
    }

    pub fn flag(self) -> Option<bool> {
        if let Kind::Bool(flag) = self.kind() { Some(flag) } else { None }
    }

    /// Python's or NumPy's.
    pub fn number(self) -> Option<f64> {
        if let Kind::Number(number) = self.kind() { Some(number) } else { self.scalar() }
    }

    pub fn text(self) -> Option<&'a str> {
        if let Kind::Text(text) = self.kind() { Some(text) } else { None }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        if let Kind::Bytes(bytes) = self.kind() { Some(bytes) } else { None }
    }

    fn items(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        matches!(self.kind(), Kind::Sequence).then(|| self.nodes[self.id].children.iter().map(move |&id| self.at(id)))
    }

    fn item(self, index: usize) -> Option<Self> {
        self.items()?.nth(index)
    }

    /// The keys and values of a `dict` or an `OrderedDict`, in order.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (Self, Self)> {
        self.nodes[self.id].children.as_chunks().0.iter().map(move |&[key, value]| (self.at(key), self.at(value)))
    }

    fn entry(self, name: &str) -> Option<Self> {
        self.entries().take(MAX_FIELDS).find_map(|(key, value)| (key.text() == Some(name)).then_some(value))
    }

    fn call(self) -> Option<(Self, Self)> {
        if let Kind::Call { callee, args } = self.kind() { Some((self.at(callee), self.at(args))) } else { None }
    }

    /// The name of the class or function whose call would make it.
    pub fn maker(self) -> Option<&'a str> {
        self.call()?.0.name()
    }

    /// The name of a class or a function. cloudpickle writes out a class that could not be imported.
    fn name(self) -> Option<&'a str> {
        match (self.kind(), self.call().map(|(callee, _)| callee.kind())) {
            (Kind::Global(_, name), _) => Some(name),
            (_, Some(Kind::Global(_, "_make_skeleton_class"))) => self.arg(1)?.text(),
            _ => None,
        }
    }

    fn arg(self, index: usize) -> Option<Self> {
        self.call()?.1.item(index)
    }

    fn state(self) -> Option<Self> {
        self.nodes[self.id].state.map(|id| self.at(id))
    }

    /// One of an instance's attributes.
    pub fn field(self, name: &str) -> Option<Self> {
        self.state()?.entry(name)
    }
}
