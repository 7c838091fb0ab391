//! The parts of ONNX's schema that a policy needs, with its field numbers.

use std::collections::BTreeSet;
use std::ops::Range;

use prost::Message;
use tallow_core::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub struct DataType(pub i32);

impl DataType {
    pub const FLOAT: Self = Self(1);
    pub const UINT8: Self = Self(2);
    pub const INT64: Self = Self(7);
    pub const BOOL: Self = Self(9);

    /// The type with NumPy's `name`, or else the `default`.
    pub fn named(name: Option<&str>, default: Self) -> Result<Self> {
        let Some(name) = name else { return Ok(default) };
        const IN_ORDER: [&str; 13] = [
            "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "str", "bool", "float16", "float64",
            "uint32", "uint64",
        ];
        let index = IN_ORDER.iter().position(|known| *known == name);
        index.map(|index| Self(index as i32 + 1)).ok_or_else(|| Error::Setting(format!("ONNX has no type {name:?}")))
    }
}

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(message, required, tag = "7")]
    graph: Graph,
    #[prost(message, required, tag = "8")]
    opset: OperatorSet,
}

#[derive(Message)]
struct OperatorSet {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    constants: Vec<Constant>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    outputs: Vec<ValueInfo>,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, tag = "2")]
    output: String,
    #[prost(string, tag = "4")]
    op_type: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    number: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    value: Option<i64>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    values: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
struct Constant {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes, tag = "9")]
    raw_data: Vec<u8>,
}

#[derive(Message)]
struct ValueInfo {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    kind: Type,
}

#[derive(Message)]
struct Type {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    data_type: i32,
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dims: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    size: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}

impl Model {
    /// All names share one space, so an output gives way to an input that the environment has named alike.
    pub fn new(mut graph: Graph) -> Result<Self> {
        let mut taken = BTreeSet::new();
        if let Some(input) = graph.inputs.iter().find(|input| !taken.insert(input.name.clone())) {
            return Err(Error::Setting(format!(
                "two inputs would be named {:?}; rename the observation's",
                input.name
            )));
        }
        let names = graph.outputs.iter_mut().map(|output| &mut output.name);
        for name in names.chain(graph.nodes.iter_mut().map(|node| &mut node.output)) {
            while taken.contains(name) {
                name.insert_str(0, "output.");
            }
        }
        graph.outputs.sort_by_key(|output| output.name == "next_state");
        Ok(Self { ir_version: 8, producer_name: "tallow".into(), graph, opset: OperatorSet { version: 17 } })
    }
}

impl Attribute {
    pub fn float(name: &str, value: f32) -> Self {
        Self { name: name.into(), number: Some(value), kind: 1, ..Self::default() }
    }

    pub fn integer(name: &str, value: i64) -> Self {
        Self { name: name.into(), value: Some(value), kind: 2, ..Self::default() }
    }

    pub fn integers(name: &str, values: &[i64]) -> Self {
        Self { name: name.into(), values: values.to_vec(), kind: 7, ..Self::default() }
    }
}

impl ValueInfo {
    /// A batch of rows with this shape.
    fn batch(name: &str, data_type: DataType, row: &[usize]) -> Self {
        let sizes = row.iter().map(|&size| Dimension { size: Some(size as i64), name: None });
        let dims = [Dimension { size: None, name: Some("batch".into()) }].into_iter().chain(sizes).collect();
        Self { name: name.into(), kind: Type { tensor: TensorType { data_type: data_type.0, shape: Shape { dims } } } }
    }
}

/// Each method that adds a value returns its name.
impl Graph {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn input(&mut self, name: &str, data_type: DataType, row: &[usize]) {
        self.inputs.push(ValueInfo::batch(name, data_type, row));
    }

    pub fn output(&mut self, name: &str, value: &str, data_type: DataType, row: &[usize]) {
        self.nodes.push(Node {
            inputs: vec![value.into()],
            output: name.into(),
            op_type: "Cast".into(),
            attributes: vec![Attribute::integer("to", data_type.0.into())],
        });
        self.outputs.push(ValueInfo::batch(name, data_type, row));
    }

    pub fn node<const N: usize>(&mut self, op: &str, inputs: &[&str], attributes: [Attribute; N]) -> String {
        let (inputs, output) = (inputs.iter().map(|&name| name.into()).collect(), format!("/{op}{}", self.nodes.len()));
        self.nodes.push(Node { inputs, output: output.clone(), op_type: op.into(), attributes: attributes.into() });
        output
    }

    pub fn cast(&mut self, value: &str, data_type: DataType) -> String {
        self.node("Cast", &[value], [Attribute::integer("to", data_type.0.into())])
    }

    /// A batch of rows with this shape.
    pub fn reshape(&mut self, value: &str, row: &[usize]) -> String {
        let shape = self.integers(&[-1].into_iter().chain(row.iter().map(|&size| size as i64)).collect::<Vec<_>>());
        self.node("Reshape", &[value, &shape], [])
    }

    /// These columns of a matrix.
    pub fn columns(&mut self, value: &str, columns: Range<usize>) -> String {
        let [start, end, axis] = [columns.start, columns.end, 1].map(|number| self.integers(&[number as i64]));
        self.node("Slice", &[value, &start, &end, &axis], [])
    }

    /// Matrices side by side.
    pub fn join(&mut self, values: &[String]) -> String {
        match values {
            [only] => only.clone(),
            _ => self.node(
                "Concat",
                &values.iter().map(String::as_str).collect::<Vec<_>>(),
                [Attribute::integer("axis", 1)],
            ),
        }
    }

    /// `op(value, constants)`, with one constant for all columns or one for each.
    pub fn with_floats(&mut self, op: &str, value: &str, constants: &[f32]) -> String {
        let constants = self.floats(constants, &[constants.len()]);
        self.node(op, &[value, &constants], [])
    }

    pub fn clamp(&mut self, value: &str, low: &[f32], high: &[f32]) -> String {
        let raised = self.with_floats("Max", value, low);
        self.with_floats("Min", &raised, high)
    }

    pub fn floats(&mut self, values: &[f32], shape: &[usize]) -> String {
        self.constant(DataType::FLOAT, bytemuck::cast_slice(values), shape)
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant(DataType::INT64, bytemuck::cast_slice(values), &[values.len()])
    }

    fn constant(&mut self, data_type: DataType, bytes: &[u8], shape: &[usize]) -> String {
        let (dims, name) =
            (shape.iter().map(|&size| size as i64).collect(), format!("/constant{}", self.constants.len()));
        self.constants.push(Constant { dims, data_type: data_type.0, name: name.clone(), raw_data: bytes.to_vec() });
        name
    }
}
