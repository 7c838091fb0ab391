//! Small pickled objects as JSON, so that they read like the attributes that were saved as such.

use serde_json::{Map, Value, json};

use super::Object;
use super::machine::Kind;

const MAX_DEPTH: usize = 16;
/// Counts items and letters, which a pickle can repeat at no cost to its own size.
const MAX_SIZE: usize = 1 << 16;

impl Object<'_> {
    /// A class becomes `"module.Name"`. An instance becomes its attributes, with its `class` and `args`, and a function
    /// likewise has its name and the values that it has captured. Whatever passes a limit has the class `?`.
    pub fn to_json(self) -> Value {
        self.within(MAX_DEPTH, &mut { MAX_SIZE })
    }

    fn within(self, depth: usize, room: &mut usize) -> Value {
        depth.checked_sub(1).and_then(|depth| self.convert(depth, room)).unwrap_or_else(|| json!({"class": "?"}))
    }

    fn convert(self, depth: usize, room: &mut usize) -> Option<Value> {
        *room = room.checked_sub(self.nodes[self.id].children.len())?;
        if let Some(values) = self.array(*room) {
            *room -= values.len();
            return Some(values.into());
        }
        let mut words = |words: &[&str]| {
            *room = room.checked_sub(words.iter().map(|word| word.len()).sum())?;
            Some(Value::from(words.join(".")))
        };
        Some(match (self.kind(), self.name(), self.maker()) {
            (Kind::None, ..) => Value::Null,
            (Kind::Bool(flag), ..) => flag.into(),
            (Kind::Text(text), ..) => words(&[text])?,
            (Kind::Global(module, name), ..) => words(&[module, name])?,
            (_, Some(name), _) => words(&["__main__", name])?,
            (Kind::Sequence, ..) => self.items()?.map(|item| item.within(depth, room)).collect(),
            (Kind::Dict, ..) => self.fields(depth, room)?.into(),
            (.., Some("_make_cell")) => self.arg(0)?.within(depth, room),
            (.., Some("_make_function")) => {
                let slots = self.state()?.item(1)?;
                let [class, args] = [slots.entry("__qualname__")?, slots.entry("__closure__")?];
                json!({"class": class.within(depth, room), "args": args.within(depth, room)})
            }
            (.., Some(class)) if class != "scalar" => {
                let class = words(&[class])?;
                let mut fields = self.state().map_or(json!({}), |state| state.within(depth, room));
                let own = [("class".into(), class), ("args".into(), self.call()?.1.within(depth, room))];
                fields.as_object_mut()?.extend(own);
                fields
            }
            _ => self.number()?.into(),
        })
    }

    fn fields(self, depth: usize, room: &mut usize) -> Option<Map<String, Value>> {
        let field =
            |(key, value): (Self, Self)| Some((key.within(1, room).as_str()?.into(), value.within(depth, room)));
        self.entries().map(field).collect()
    }
}
